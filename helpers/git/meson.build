git_sources += files('committed.c', 'programs.c', 'table.c', 'text.c')

subdir('repository')
