warden_sources += files('author.c', 'tools.c', 'variables.c')

subdir('find')
