warden_sources += files('reports.c', 'service.c', 'surroundings.c')
