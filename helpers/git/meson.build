git_sources += files('committed.c', 'merge.c', 'programs.c', 'table.c')

subdir('repository')
