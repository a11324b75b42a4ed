terminal_sources += files('filter.c', 'rules.c')
