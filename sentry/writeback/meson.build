kernel_sources += files('changes.c', 'exporter.c')
