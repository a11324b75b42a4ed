warden_sources += files('attach.c', 'attend.c', 'client.c', 'copy.c', 'copy_in.c', 'copy_out.c',
  'exec.c', 'manage.c', 'start.c', 'usage.c')
