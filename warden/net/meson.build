warden_sources += files('helper.c', 'reports.c', 'service.c', 'surroundings.c')
