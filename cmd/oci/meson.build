oci_sources += files('config.c', 'console.c', 'control.c', 'create.c', 'exec.c', 'facade.c',
  'hooks.c', 'inspect.c', 'log.c', 'mounts.c', 'namespaces.c', 'process.c', 'record.c',
  'resources.c', 'scope.c', 'seccomp.c')
