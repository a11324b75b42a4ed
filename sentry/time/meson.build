kernel_sources += files('busy_thread.c', 'clock.c', 'timers.c')
