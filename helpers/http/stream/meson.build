http_sources += files('queue.c', 'wire.c')
