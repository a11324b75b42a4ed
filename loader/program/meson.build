kernel_sources += files('patches.c', 'program.c', 'stack.c')
