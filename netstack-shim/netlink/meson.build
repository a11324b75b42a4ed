kernel_sources += files('netlink.c')
