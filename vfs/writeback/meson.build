kernel_sources += files('basis.c', 'edits.c', 'export.c', 'ledger.c', 'settle.c', 'shared_git.c',
  'spending.c', 'stores.c', 'writer.c')
