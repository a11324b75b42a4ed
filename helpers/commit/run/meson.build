commit_sources += files('ending.c', 'live.c', 'review.c', 'serve.c', 'setup.c')
