kernel_sources += files('dns.c', 'resolver.c')
