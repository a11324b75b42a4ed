sentry_sources += files('exec.c', 'files.c', 'identity.c', 'processes.c', 'pump.c', 'operation.c')
