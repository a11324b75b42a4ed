warden_sources += files('leads.c', 'listing.c', 'places.c', 'search.c')
