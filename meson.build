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

# What unit tests may link beside the kernel. A folder adds its own: unit_sources += files(...).
unit_sources = []
unit_dependencies = [dependency('libxxhash'), dependency('liburing', static: true)]

# Every C file directly in the named folders, but for a program's main.c.
list_sources = ['sh', '-c',
  'for d; do ls "$d"/*.c 2>/dev/null; done | grep -v "/main\\.c$"; true', 'sh']

# Followed by NAME, prints C that holds the input as `const char NAME[]`.
embed = ['sh', '-c', '''echo "const char $1[] = {"
  od -An -v -td1 "$0" | sed 's/[0-9][0-9]*/&,/g'; echo '0};' ''', '@INPUT@']

base_sources = run_command(list_sources, 'base', check: true).stdout().split()
kernel_sources = run_command(list_sources, 'vfs', 'vfs/fs', 'vfs/stream', 'vfs/tty',
  'netstack-shim', 'netstack-shim/unix', 'netstack-shim/inet', 'netstack-shim/outside',
  'loader', 'sentry', 'sentry/sys', 'sentry/proc', 'sentry/ipc', 'sentry/changes',
  check: true).stdout().split()

subdir('sentry/filter')
subdir('docs')

base = static_library('base', base_sources, include_directories: root, c_args: hardening)
kernel = static_library('kernel', kernel_sources, filter_sources, include_directories: root,
  c_args: hardening)

subdir('loader/stub')
stub = executable('cordon-stub', stub_sources, stub_filters,
  include_directories: [root, include_directories('sentry/filter')], c_args: stub_c_args,
  link_args: stub_link_args, link_depends: stub_script, pie: true,
  override_options: ['b_sanitize=none', 'b_coverage=false', 'b_lto=false'],
  install: true, install_dir: helper_dir)

subdir('loader/rewrite')
rewriter = executable('cordon-rewrite', 'loader/rewrite/main.c', 'loader/elf.c', rewriter_sources,
  include_directories: root, dependencies: [capstone, dependency('libseccomp')],
  c_args: hardening, link_args: hardening_link, install: true, install_dir: helper_dir)

# Static, so that it starts quickly and needs to read no library from behind wall 2.
sentry = executable('cordon-sentry', 'sentry/main.c',
  run_command(list_sources, 'sentry/boot', 'sentry/container', 'sentry/live', check: true).stdout().split(),
  include_directories: root, link_with: [kernel, base], c_args: hardening,
  dependencies: [dependency('libxxhash', static: true), dependency('liburing', static: true)],
  link_args: hardening_link + ['-static-pie'], install: true, install_dir: helper_dir)

subdir('warden')
cordon = executable('cordon', 'warden/main.c',
  include_directories: root, link_with: [warden, base], c_args: warden_args,
  dependencies: warden_dependencies, link_args: hardening_link, install: true)

executable('cordon-oci', 'warden/oci/main.c',
  run_command(list_sources, 'warden/oci', check: true).stdout().split(),
  include_directories: root, link_with: [warden, base], c_args: warden_args,
  dependencies: [warden_dependencies, dependency('libseccomp', static: true),
    dependency('nettle', static: true)],
  link_args: hardening_link, install: true)

foreach output, parts : {
  'cordon.1': [['manual'], get_option('mandir') / 'man1'],
  'cordon.bash': [['completion', 'bash'], get_option('datadir') / 'bash-completion/completions'],
  '_cordon': [['completion', 'zsh'], get_option('datadir') / 'zsh/site-functions'],
  'cordon.fish': [['completion', 'fish'], get_option('datadir') / 'fish/vendor_completions.d'],
}
  custom_target(output: output, command: [cordon, parts[0]], capture: true,
    env: {'ASAN_OPTIONS': 'detect_leaks=0'}, install: true, install_dir: parts[1])
endforeach

# A program of its own, since libarchive and its libraries would slow every start.
executable('cordon-import', 'warden/images/import/main.c', 'helpers/confine.c',
  'warden/archive/whiteout.c',
  run_command(list_sources, 'warden/images/import', check: true).stdout().split(),
  include_directories: root, link_with: [warden, base], c_args: hardening,
  dependencies: [warden_dependencies, dependency('libarchive'), dependency('libseccomp'),
    dependency('nettle')],
  link_args: hardening_link, install: true, install_dir: helper_dir)

executable('cordon-layer', 'warden/changes/layer/main.c', 'helpers/confine.c', 'helpers/refuse.c',
  'warden/images/import/blob.c', 'warden/images/import/digest.c', 'warden/archive/whiteout.c',
  run_command(list_sources, 'warden/changes/layer', check: true).stdout().split(),
  include_directories: root, link_with: [warden, base], c_args: hardening,
  dependencies: [dependency('libarchive'), dependency('libseccomp'), dependency('nettle')],
  link_args: hardening_link, install: true, install_dir: helper_dir)

executable('cordon-git', 'helpers/git/main.c', 'helpers/confine.c', 'helpers/refuse.c',
  run_command(list_sources, 'helpers/git', 'helpers/git/repository', check: true).stdout().split(),
  include_directories: root, link_with: [warden, base], c_args: hardening,
  dependencies: [dependency('libgit2'), dependency('libseccomp'), dependency('nettle')],
  link_args: hardening_link, install: true, install_dir: helper_dir)

subdir('bench')
executable('cordon-bench', bench_sources,
  include_directories: root, dependencies: [dependency('jansson'), cc.find_library('m')],
  install: true, install_dir: helper_dir)
executable('cordon-bench-cases', bench_cases_sources,
  include_directories: root, dependencies: dependency('threads'),
  install: true, install_dir: helper_dir)

subdir('tests') # last, since it tests what the others declare
