stub_sources += files('entry.S', 'frame.c', 'host_signal.c', 'segments.c')
