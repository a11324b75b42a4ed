warden_sources += files('address.c', 'output.c', 'review.c')

subdir('cordon')
subdir('homes')
subdir('live')
subdir('mcp')
subdir('oci')
subdir('options')
subdir('plan')
