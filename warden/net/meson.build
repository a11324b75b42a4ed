warden_sources += files('service.c')
