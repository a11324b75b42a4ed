warden_sources += files('grace.c', 'limits.c', 'oom.c', 'report.c', 'spill.c', 'usage.c')
