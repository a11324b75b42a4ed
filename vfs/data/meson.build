kernel_sources += files('blocks.c', 'copy.c', 'quota.c', 'slabs.c', 'spill.c', 'swap.c')
