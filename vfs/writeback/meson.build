kernel_sources += files('basis.c', 'edits.c', 'export.c', 'ledger.c', 'settle.c', 'spending.c',
  'stores.c', 'writer.c')
