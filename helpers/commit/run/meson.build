commit_sources += files('ending.c', 'live.c', 'locks.c', 'review.c', 'serve.c', 'setup.c', 'turns.c')
