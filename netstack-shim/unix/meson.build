kernel_sources += files('names.c', 'rights.c', 'ssh_agent.c', 'transfer.c', 'unix.c')
