kernel_sources += files('arena.c', 'guest.c', 'io.c', 'ring.c')
