kernel_sources += files('host_maps.c', 'locked.c', 'mapped_files.c', 'page_faults.c', 'remap.c',
  'space.c')
