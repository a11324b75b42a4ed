warden_sources += files('bench.c', 'changes.c', 'completion.c', 'doctor.c', 'images.c', 'manual.c',
  'syscalls.c')
warden_sources += syscalls_text
