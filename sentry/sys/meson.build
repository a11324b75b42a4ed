kernel_sources += files('advice.c', 'aio.c', 'aliases.c', 'attributes.c', 'capability.c', 'clone.c',
  'descriptors.c', 'directories.c', 'dispatch.c', 'events.c', 'execve.c', 'identity.c', 'ids.c',
  'kill.c', 'limits.c', 'machine.c', 'memory.c', 'mempolicy.c', 'names.c', 'open.c', 'path_arg.c',
  'pipes.c', 'poll.c', 'prctl.c', 'ptrace.c', 'schedule.c', 'sharing.c', 'signals.c',
  'socket_messages.c', 'sockets.c', 'stat.c', 'storage.c', 'table.c', 'time.c', 'timers.c',
  'transfer.c', 'wait.c', 'xattr.c')
