net_sources = files('budget.c', 'check.c', 'connection.c', 'datagrams.c', 'dial.c', 'handover.c',
  'http.c', 'lookup.c', 'opening.c', 'orders.c', 'policy.c', 'ports.c', 'records.c', 'relay.c',
  'tls.c', 'warden.c')
subdir('proxy')
net_dependencies = [dependency('libssl'), dependency('libcrypto'), cc.find_library('http_parser'),
  cc.find_library('resolv', static: true), dependency('threads')]

# A library, so that a test can link the same code with another wall, or with none.
net = static_library('net', net_sources, include_directories: root,
  implicit_include_directories: false, c_args: hardening, dependencies: net_dependencies)
