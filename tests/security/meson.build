test_programs += executable('hostile-guest', 'hostile_guest.c', 'gate.c', 'hoard.c', 'impostors.c',
  include_directories: root, dependencies: dependency('threads'), c_args: test_args,
  build_by_default: false)

# The real programs' objects, with a few calls diverted. Nothing that is installed has a switch.
test_programs += executable('broken-sentry', 'broken_sentry.c', 'attempts.c',
  objects: sentry.extract_all_objects(recursive: false),
  include_directories: root, link_with: [kernel, base],
  dependencies: sentry_dependencies,
  link_args: ['-static-pie', '-Wl,--wrap=filter_confine_sentry,--wrap=sandbox_start'],
  build_by_default: false)
foreach kind, diverted : {'lying': 'warden_tell', 'rude': 'warden_tell',
  'stalling': 'changes_send_last'}
  test_programs += executable(kind + '-sentry', kind + '_sentry.c',
    objects: sentry.extract_all_objects(recursive: false),
    include_directories: root, link_with: [kernel, base],
    dependencies: sentry_dependencies,
    link_args: ['-static-pie', '-Wl,--wrap=' + diverted], build_by_default: false)
endforeach
foreach name, helper : helpers
  test_programs += executable('broken-' + name, 'intruder.c', 'attempts.c',
    objects: helper['program'].extract_all_objects(recursive: false),
    include_directories: root, link_with: base, dependencies: helper['dependencies'],
    link_args: '-Wl,--wrap=seccomp_load,--wrap=landlock_enter,--wrap=setrlimit64',
    build_by_default: false)
endforeach
test_programs += executable('broken-net', 'broken_net.c', 'attempts.c',
  objects: cordon_net.extract_all_objects(recursive: false),
  include_directories: root, link_with: [net, base],
  dependencies: [net_dependencies, dependency('libseccomp')],
  link_args: '-Wl,--wrap=confine_to_network,--wrap=landlock_abi,--wrap=seccomp_load',
  build_by_default: false)
test_programs += executable('lying-http', 'lying_http.c',
  objects: helpers['http']['program'].extract_all_objects(recursive: false),
  include_directories: root, link_with: base, dependencies: helpers['http']['dependencies'],
  link_args: '-Wl,--wrap=session_start', build_by_default: false)
test_programs += executable('lax-warden', 'lax_warden.c',
  objects: cordon.extract_all_objects(recursive: false),
  include_directories: root, link_with: [warden, base], dependencies: warden_dependencies,
  link_args: '-Wl,--wrap=landlock_abi,--wrap=landlock_enter,--wrap=getpgid', build_by_default: false)

foreach name, parts : {
  'broken': ['broken_commit.c', ['guard_judge', 'confine_to_writing', 'landlock_abi']],
  'interrupted': ['interrupted.c', ['linkat', 'renameat', 'renameat2', 'unlinkat',
    'mkdirat', 'symlinkat', 'fchmod', 'fchmodat', 'futimens', 'pwritev64v2']],
}
  test_programs += executable(name + '-commit', parts[0],
    objects: commit.extract_all_objects(recursive: false),
    include_directories: root, link_with: base, dependencies: commit_dependencies,
    link_args: '-Wl,--wrap=' + ',--wrap='.join(parts[1]), build_by_default: false)
endforeach
