git_sources += files('committed.c', 'diff.c', 'merge.c', 'programs.c', 'table.c')

subdir('repository')
