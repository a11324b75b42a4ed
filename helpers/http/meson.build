http_sources = files('handshake.c', 'http1.c', 'http2.c', 'orders.c', 'session.c', 'tunnel.c',
  'websocket.c')
http_dependencies = [net_dependencies, dependency('libnghttp2')]

subdir('exchange')
subdir('secrets')
subdir('stream')
