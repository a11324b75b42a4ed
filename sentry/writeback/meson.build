kernel_sources += files('changes.c')
