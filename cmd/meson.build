warden_sources += files('address.c', 'output.c')

subdir('cordon')
subdir('live')
subdir('mcp')
subdir('oci')
subdir('options')
subdir('plan')
