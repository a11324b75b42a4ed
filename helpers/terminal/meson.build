terminal_sources += files('filter.c', 'picture.c', 'rules.c')
