kernel_sources += files('basis.c', 'edits.c', 'export.c', 'home.c', 'rebase.c', 'shared_git.c',
  'spending.c', 'stores.c', 'writeback.c', 'writer.c')
