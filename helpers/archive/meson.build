archive_sources += files('blob.c', 'whiteout.c')
