# ./dev fuzz builds these with clang. Any other build only tells clang-tidy how to read them.
if cc.get_id() != 'clang'
  static_library('linted', run_command(list_sources, '.', check: true).stdout().split(),
    include_directories: root, build_by_default: false)
  subdir_done()
endif

fuzz_flags = ['-fsanitize=address,undefined', '-fno-sanitize-recover=all', '-fprofile-instr-generate',
  '-fno-omit-frame-pointer', '-fno-optimize-sibling-calls', '-gline-tables-only']
fuzz_c_args = fuzz_flags + ['-fsanitize=fuzzer-no-link', '-fcoverage-mapping']
# world.c knows code without frame pointers by its being in a shared library.
fuzz_dependencies = [cc.find_library('jansson', static: false), unit_dependencies]

# The code under test, a library for each program. world.h says why it is set apart.
world_args = ['-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS', '-w']
foreach name : ['malloc', 'calloc', 'realloc', 'free', 'asprintf', 'mmap', 'munmap',
  'pthread_create', 'pthread_detach']
  world_args += '-D@0@=world_@0@'.format(name)
endforeach
worlds = {}
foreach name, sources : {
  'base': base_sources,
  'kernel': [kernel_sources, sentry_sources, rewriter_sources],
  'commit': [commit_sources, confine_sources],
  'http': [http_sources, net_sources],
  'ssh': ssh_sources,
  'warden': [warden_sources, net_sources],
}
  worlds += {name: static_library('world-' + name, sources,
    include_directories: root, implicit_include_directories: false, dependencies: fuzz_dependencies,
    c_args: fuzz_c_args + warden_args + world_args, build_by_default: false)}
endforeach

fake_sources = ['fake_host.c', 'fake_warden.c']
world_fakes = ['LLVMFuzzerTestOneInput', 'account_charge', 'arena_alloc', 'epoll_wait', 'getrandom',
  'reallocarray', 'strdup', 'vasprintf']
host_fakes = ['_exit', 'kernel_spawn', 'process_vm_readv', 'process_vm_writev', 'socketpair', 'syscall', 'tgkill',
  'time_now', 'vfork', 'waitid']
outside_fakes = ['accept4', 'command_approver', 'bind', 'connect',
  'exit', 'freeaddrinfo', 'getaddrinfo', 'getifaddrs', 'getpgid', 'helper_open', 'helper_connect',
  'net_finish', 'kill', 'listen',
  'limits_set_timeout', 'nanosleep', 'open', 'pidfd_open', 'res_query', 'sendto', 'socket', 'tgkill', 'time_now', 'fsync', 'syncfs',
  'tsearch', 'SSL_CTX_new']

# Each target's other sources, the functions that it fakes, and its libraries.
fuzz_targets = {
  'certificates': [[], [], worlds['kernel']],
  'changes': [['fence.c', 'share.c'], ['fsync', 'kill', 'syncfs'], worlds['commit']],
  'dns': [[], [], [worlds['kernel'], worlds['warden']]],
  'http': [[], ['SSL_CTX_new', 'warden_call', 'wire_open'], worlds['http']],
  'locks': [['fence.c', 'share.c'], ['fsync', 'syncfs'], worlds['commit']],
  'loader': [fake_sources, host_fakes, worlds['kernel']],
  'names': [[], [], worlds['warden']],
  'proxy': [[], ['bridge_start', 'watch_set'], worlds['warden']],
  'records': [[], ['lookup_run', 'res_query', 'slot_take'], [worlds['kernel'], worlds['warden']]],
  'rewriter': [[], [], worlds['kernel']],
  'ssh': [[], [], worlds['ssh']],
  'syscalls': [fake_sources, host_fakes, worlds['kernel']],
  'warden': [['fake_net.c', 'fake_outside.c', 'fence.c', 'share.c'], outside_fakes, worlds['warden']],
}
foreach name, parts : fuzz_targets
  link_args = ['-fsanitize=fuzzer', '-Wl,-T,' + meson.current_source_dir() / 'world.ld']
  foreach function : parts[1] + world_fakes
    link_args += '-Wl,--wrap=' + function
  endforeach
  executable(name, name + '.c', 'world.c', parts[0],
    include_directories: root, link_with: [parts[2], worlds['base']],
    dependencies: [fuzz_dependencies, dependency('libseccomp')],
    c_args: fuzz_flags + ['-fsanitize=fuzzer-no-link', '-Wno-missing-prototypes'],
    link_args: fuzz_flags + link_args, link_depends: 'world.ld', build_by_default: false)
endforeach
