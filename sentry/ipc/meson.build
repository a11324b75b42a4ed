kernel_sources += files('mqueue.c', 'msg.c', 'object.c', 'sem.c', 'shm.c')
