kernel_sources += files('console.c', 'devpts.c', 'input.c', 'ioctl.c', 'job_control.c', 'master.c',
  'output.c', 'read.c', 'slave.c')
