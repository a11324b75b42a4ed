archive_sources += files('whiteout.c')
