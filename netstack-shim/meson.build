kernel_sources += files('inherited.c', 'netstack.c', 'options.c', 'proc.c')

subdir('core')
subdir('dns')
subdir('inet')
subdir('netlink')
subdir('unix')
