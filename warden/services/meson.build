warden_sources += files('child.c', 'guest_requests.c', 'hint.c', 'importer.c', 'link.c',
  'memfd_reader.c', 'notices.c', 'rewrite.c', 'rewrite_cache.c', 'stdio.c')
