kernel_sources += files('locked.c', 'mapped_files.c', 'mm.c', 'remap.c', 'status.c', 'vma.c')
