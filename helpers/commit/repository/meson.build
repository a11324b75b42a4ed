commit_sources += files('amend.c', 'ask.c', 'brings.c', 'lock.c', 'repository.c')
