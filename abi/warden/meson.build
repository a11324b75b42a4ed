base_sources += files('channel.c', 'client.c')
