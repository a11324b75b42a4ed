sentry_sources += files('ending.c', 'hint.c', 'program.c', 'setup.c', 'tree.c')
