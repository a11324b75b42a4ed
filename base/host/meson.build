base_sources += files('acceptor.c', 'cache.c', 'descriptor.c', 'file_identity.c', 'helper.c',
  'helper_open.c', 'message.c', 'network.c', 'process.c', 'procfs.c', 'resolve.c', 'signals.c',
  'table.c', 'terminal.c', 'words.c')
