kernel_sources += files('epoll.c', 'eventfd.c', 'timerfd.c')
