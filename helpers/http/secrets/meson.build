http_sources += files('authority.c', 'forms.c', 'roots.c', 'scrub.c', 'vault.c')
