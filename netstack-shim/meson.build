kernel_sources += files('inherited.c', 'proc.c')

subdir('core')
subdir('inet')
subdir('netlink')
subdir('outside')
subdir('unix')
