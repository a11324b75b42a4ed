kernel_sources += files('backup.c', 'host.c', 'pack_check.c', 'stacked.c')
