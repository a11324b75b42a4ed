base_sources += files('contents.c', 'git_tokens.c', 'glob.c', 'names.c')
