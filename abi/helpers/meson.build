base_sources += files('commit.c', 'held.c', 'listing.c', 'ssh.c')
