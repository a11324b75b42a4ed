kernel_sources += files('conduit.c', 'dns.c', 'flow.c', 'outside.c', 'resolver.c', 'twin.c')
