layer_sources += files('pack.c', 'unpack.c')
