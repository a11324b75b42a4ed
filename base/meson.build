base_sources += files('account.c', 'call.c', 'checksum.c', 'envelope.c', 'fields.c', 'hash.c',
  'heap.c', 'landlock.c', 'loop.c', 'random.c', 'sort.c', 'text.c', 'timer.c', 'wait.c')

subdir('host')
