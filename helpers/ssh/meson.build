ssh_sources = files('messages.c')
