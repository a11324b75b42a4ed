warden_sources += files('guest_requests.c', 'importer.c', 'link.c', 'notices.c', 'rewrite.c',
  'rewrite_cache.c', 'stdio.c', 'watch.c', 'worker.c')
