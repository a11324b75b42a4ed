kernel_sources += files('kernel.c')

subdir('boot')
subdir('container')
subdir('live')
