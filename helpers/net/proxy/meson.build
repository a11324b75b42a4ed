net_sources += files('bridge.c', 'forward.c', 'route.c', 'tunnel.c')
