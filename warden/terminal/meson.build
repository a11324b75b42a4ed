warden_sources += files('filter.c', 'modes.c', 'output.c', 'replies.c', 'screen.c', 'terminal.c')
