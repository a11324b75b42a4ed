kernel_sources += files('cpuinfo.c')
