git_sources += files('committed.c', 'programs.c', 'text.c')

subdir('repository')
