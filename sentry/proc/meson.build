kernel_sources += files('cpu.c', 'maps.c', 'proc.c', 'process.c', 'root.c', 'settings.c',
  'status.c', 'sysfs.c')
