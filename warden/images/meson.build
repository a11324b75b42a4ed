warden_sources += files('images.c', 'source.c', 'store.c')
