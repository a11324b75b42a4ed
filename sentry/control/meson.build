kernel_sources += files('changes.c', 'kernel.c', 'oversight.c', 'trace.c')

subdir('boot')
subdir('container')
subdir('live')
