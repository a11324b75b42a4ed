import_sources += files('image.c', 'keeper.c', 'layer.c', 'members.c', 'parser.c', 'seal.c',
  'tree.c')
