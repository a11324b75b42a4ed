kernel_sources += files('devices.c', 'stdio.c')
