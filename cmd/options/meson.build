warden_sources += files('options.c', 'policy_file.c', 'presets.c', 'spelling.c', 'text_file.c')
