kernel_sources += files('exec.c')
