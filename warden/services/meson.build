warden_sources += files('guest_requests.c', 'hint.c', 'link.c', 'memfd_reader.c', 'notices.c',
  'rewrite.c', 'rewrite_cache.c', 'signals.c', 'stdio.c')
