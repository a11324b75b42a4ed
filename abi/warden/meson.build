base_sources += files('channel.c', 'client.c', 'command.c')
