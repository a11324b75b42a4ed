confine_sources += files('confine.c', 'refuse.c')
