sentry_sources += files('process.c', 'profile.c', 'tree.c')
