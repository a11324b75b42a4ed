warden_sources += files('grace.c', 'limits.c', 'oom.c', 'report.c', 'usage.c')
