kernel_sources += files('capability.c', 'exit.c', 'jobs.c', 'machine.c', 'pidfd.c', 'ptrace.c',
  'task.c', 'usage.c')
