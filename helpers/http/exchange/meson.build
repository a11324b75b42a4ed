http_sources += files('body.c', 'exchange.c', 'head.c', 'judge.c', 'range.c', 'reader.c')
