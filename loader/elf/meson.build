kernel_sources += files('elf.c', 'script.c')
