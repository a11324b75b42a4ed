kernel_sources += files('aliases.c', 'committed.c', 'secrecy.c', 'shares.c')
