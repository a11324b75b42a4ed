warden_sources = run_command(list_sources, '.', 'changes', 'images', 'live', 'mcp', 'net', 'oversight', check: true).stdout().split()

mcp_texts = [
  custom_target(input: 'mcp/tools.json', output: 'mcp_tools.c',
    command: [embed, 'mcp_tools'], capture: true),
  custom_target(input: '../sdk/python/cordon/interpreter.py', output: 'mcp_interpreter.c',
    command: [embed, 'mcp_interpreter'], capture: true),
]

# Each shared library would add to every start.
warden_dependencies = [
  dependency('jansson', static: true),
  cc.find_library('resolv', static: true), # base64
  dependency('libxxhash', static: true),
  dependency('nettle', static: true),
]
warden_args = hardening + [
  '-DCORDON_VERSION="@0@"'.format(meson.project_version()),
  '-DHELPERS_FROM_BINDIR="@0@"'.format(
    run_command('realpath', '-m', '--no-symlinks',
      '--relative-to', get_option('prefix') / get_option('bindir'),
      get_option('prefix') / helper_dir, check: true).stdout().strip()),
]
warden = static_library('warden', warden_sources, syscalls_text, mcp_texts,
  implicit_include_directories: false,
  include_directories: root, c_args: warden_args, dependencies: warden_dependencies)
unit_sources += files('terminal_filter.c', 'terminal_replies.c', 'terminal_rules.c')
unit_sources += files('link.c', 'message.c', 'output.c', 'report.c', 'resolve.c',
  'procfs.c', 'words.c', 'oversight/approval.c', 'oversight/audit.c',
  run_command(list_sources, 'net', check: true).stdout().split())
unit_dependencies += dependency('jansson')
