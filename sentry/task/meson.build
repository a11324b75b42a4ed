kernel_sources += files('capability.c', 'exit.c', 'jobs.c', 'limits.c', 'machine.c', 'oom.c',
  'page_faults.c', 'pidfd.c', 'ptrace.c', 'signal.c', 'signalfd.c', 'syscall_table.c', 'task.c',
  'trace.c', 'usage.c', 'view.c')
