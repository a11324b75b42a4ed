kernel_sources += files('backup.c', 'host.c', 'names.c', 'pack_check.c', 'stacked.c', 'watch.c')
