sudo_sources = files('account.c', 'su.c', 'sudo.c')
