warden_sources += files('http.c', 'reports.c', 'service.c', 'surroundings.c')
