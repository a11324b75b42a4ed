kernel_sources += files('fast_paths.c', 'journal.c', 'memo.c')
