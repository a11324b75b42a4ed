base_sources += files('cache.c', 'file_identity.c', 'message.c', 'procfs.c', 'resolve.c', 'words.c')
