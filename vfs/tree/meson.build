kernel_sources += files('memory_file.c', 'tree.c')
