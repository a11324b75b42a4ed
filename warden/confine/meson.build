warden_sources += files('cgroup.c', 'confine.c', 'guests.c')
