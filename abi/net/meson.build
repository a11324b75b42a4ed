base_sources += files('attempt.c', 'bind.c', 'proxy.c', 'rule.c')
