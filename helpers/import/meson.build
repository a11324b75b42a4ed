import_sources += files('blob.c', 'digest.c', 'image.c', 'keeper.c', 'layer.c', 'members.c',
  'parser.c', 'seal.c', 'tree.c')
