base_sources += files('change_set.c', 'change_set_write.c', 'kept.c', 'pack.c',
  'pack_seal.c', 'pack_store.c',
  'stamp.c')
