subdir('archive')
subdir('commit')
subdir('confine')
subdir('git')
subdir('import')
subdir('layer')
subdir('net')
subdir('ssh')
subdir('terminal')

subdir('http') # with the library of net
