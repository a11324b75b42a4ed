warden_sources += files('cgroup.c', 'confine.c', 'guests.c', 'helper.c', 'helper_run.c')
