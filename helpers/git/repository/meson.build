git_sources += files('files.c', 'heads.c', 'history.c', 'index.c', 'index_file.c',
  'index_update.c', 'job.c', 'logs.c', 'objects.c', 'ref_files.c', 'refs.c',
  'settings.c', 'worktrees.c')
