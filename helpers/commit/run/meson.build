commit_sources += files('ending.c', 'live.c', 'serve.c', 'setup.c')
