base_sources += files('attempt.c', 'bind.c', 'rule.c')
