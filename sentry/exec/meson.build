kernel_sources += files('exec.c', 'oversight.c')
