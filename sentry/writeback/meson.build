kernel_sources += files('arbiter.c', 'changes.c', 'exporter.c', 'turn.c')
