kernel_sources += files('blocks.c', 'quota.c')
