project('cordon', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-Wno-unused-parameter', '-Wshadow', '-Wvla', '-Wstrict-prototypes',
  '-Wmissing-prototypes', '-Wformat=2', '-Wimplicit-fallthrough',
  language: 'c')

root = include_directories('.')
hardening = ['-D_FORTIFY_SOURCE=2', '-fstack-protector-strong', '-fstack-clash-protection']
hardening_link = ['-Wl,-z,relro,-z,now,-z,noexecstack']
sanitized = get_option('b_sanitize') != 'none'
helper_dir = get_option('libexecdir') / 'cordon'
add_project_arguments(
  '-DHELPERS_FROM_BINDIR="@0@"'.format(
    run_command('realpath', '-m', '--no-symlinks',
      '--relative-to', get_option('prefix') / get_option('bindir'),
      get_option('prefix') / helper_dir, check: true).stdout().strip()),
  language: 'c')

# Followed by NAME, prints C that holds the input as `const char NAME[]`.
embed = ['sh', '-c', '''echo "const char $1[] = {"
  od -An -v -td1 "$0" | sed 's/[0-9][0-9]*/&,/g'; echo '0};' ''', '@INPUT@']

# Each folder adds its sources to one of these. A program's main.c is named where that is linked.
base_sources = []   # for any program
kernel_sources = [] # the sentry, as far as it can run without a warden
sentry_sources = []
stub_sources = []
rewriter_sources = []
warden_sources = [] # with the front ends, whose process it takes over
oci_sources = []
archive_sources = []
commit_sources = []
confine_sources = []
git_sources = []
import_sources = []
layer_sources = []
terminal_sources = []

subdir('sentry/filter')
subdir('docs')
foreach folder : ['base', 'arch', 'abi', 'vfs', 'netstack-shim', 'loader', 'sentry', 'warden', 'helpers', 'cmd']
  subdir(folder)
endforeach

# Each shared library would add to every start.
sentry_dependencies = [dependency('libxxhash', static: true), dependency('liburing', static: true),
  dependency('libmd', static: true), cc.find_library('resolv', static: true)]
warden_dependencies = [
  dependency('jansson', static: true),
  cc.find_library('resolv', static: true), # base64
  dependency('libxxhash', static: true),
  dependency('nettle', static: true),
]
warden_args = hardening + ['-DCORDON_VERSION="@0@"'.format(meson.project_version())]

base = static_library('base', base_sources, include_directories: root, c_args: hardening)
kernel = static_library('kernel', kernel_sources, filter_sources, include_directories: root,
  c_args: hardening)
warden = static_library('warden', warden_sources, include_directories: root, c_args: warden_args,
  dependencies: warden_dependencies)

stub = executable('cordon-stub', stub_sources, stub_filters,
  include_directories: [root, include_directories('sentry/filter')], c_args: stub_c_args,
  link_args: stub_link_args, link_depends: stub_script, pie: true,
  override_options: ['b_sanitize=none', 'b_coverage=false', 'b_lto=false'],
  install: true, install_dir: helper_dir)

# Static, so that it starts quickly and needs to read no library from behind wall 2.
sentry = executable('cordon-sentry', 'sentry/main.c', sentry_sources,
  include_directories: root, link_with: [kernel, base], c_args: hardening,
  dependencies: sentry_dependencies, link_args: hardening_link + ['-static-pie'],
  install: true, install_dir: helper_dir)

cordon = executable('cordon', 'cmd/cordon/main.c',
  include_directories: root, link_with: [warden, base], c_args: warden_args,
  dependencies: warden_dependencies, link_args: hardening_link, install: true)

executable('cordon-oci', 'cmd/oci/main.c', oci_sources,
  include_directories: root, link_with: [warden, base], c_args: warden_args,
  dependencies: [warden_dependencies, dependency('libseccomp', static: true)],
  link_args: hardening_link, install: true)

# For the guest, whose root may have no libraries.
executable('cordon-sudo', 'cmd/sudo/main.c', sudo_sources,
  include_directories: root, c_args: warden_args, link_args: hardening_link + ['-static-pie', '-s'],
  override_options: ['b_sanitize=none'], install: true, install_dir: helper_dir)

foreach output, parts : {
  'cordon.1': [['manual'], get_option('mandir') / 'man1'],
  'cordon.bash': [['completion', 'bash'], get_option('datadir') / 'bash-completion/completions'],
  '_cordon': [['completion', 'zsh'], get_option('datadir') / 'zsh/site-functions'],
  'cordon.fish': [['completion', 'fish'], get_option('datadir') / 'fish/vendor_completions.d'],
}
  custom_target(output: output, command: [cordon, parts[0]], capture: true,
    env: {'ASAN_OPTIONS': 'detect_leaks=0'}, install: true, install_dir: parts[1])
endforeach

commit_dependencies = [dependency('libxxhash', static: true), dependency('libseccomp')]
commit = executable('cordon-commit', 'helpers/commit/main.c', commit_sources, confine_sources,
  include_directories: root, link_with: base, c_args: hardening, dependencies: commit_dependencies,
  link_args: hardening_link, install: true, install_dir: helper_dir)

# The other confined helpers, each with its sources and its libraries.
helpers = {}
archive = [dependency('libarchive'), dependency('nettle')]
foreach name, parts : {
  'git': [[git_sources, confine_sources], [dependency('libgit2'), dependency('nettle')]],
  'http': [[http_sources, confine_sources], [http_dependencies, declare_dependency(link_with: net)]],
  'import': [[import_sources, archive_sources, 'helpers/confine/confine.c'],
    [archive, warden_dependencies]],
  'layer': [[layer_sources, archive_sources, confine_sources], archive],
  'rewrite': [[rewriter_sources, 'loader/elf/elf.c', confine_sources], capstone],
  'ssh': [[ssh_sources, confine_sources], dependency('nettle', static: true)],
  'terminal': [[terminal_sources, confine_sources], []],
}
  libraries = [parts[1], dependency('libseccomp', static: true),
    dependency('libxxhash', static: true)]
  helpers += {name: {'dependencies': libraries, 'program': executable('cordon-' + name,
    'helpers' / name / 'main.c', parts[0],
    include_directories: root, link_with: base, c_args: hardening,
    dependencies: libraries, link_args: hardening_link, install: true, install_dir: helper_dir)}}
endforeach

cordon_net = executable('cordon-net', 'helpers/net/main.c', confine_sources,
  include_directories: root, link_with: [net, base], c_args: hardening,
  dependencies: [net_dependencies, dependency('libseccomp')],
  link_args: hardening_link, install: true, install_dir: helper_dir)

subdir('agents')
subdir('bench')
executable('cordon-bench', bench_sources, bench_common_sources,
  include_directories: root, dependencies: [dependency('jansson'), cc.find_library('m')],
  install: true, install_dir: helper_dir)
executable('bench-uring', 'bench/uring.c', include_directories: root,
  dependencies: [dependency('liburing'), dependency('threads')], build_by_default: false)
executable('cordon-bench-cases', bench_cases_sources, bench_common_sources,
  include_directories: root, dependencies: dependency('threads'),
  install: true, install_dir: helper_dir)

subdir('tests') # last, since it tests what the others declare
