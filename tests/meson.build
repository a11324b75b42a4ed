# Nothing here is built by default: pytest builds each program when a test first asks for it.
fs = import('fs')
test_programs = []
list_sources = ['sh', '-c', 'ls "$0"/*.c'] # adding a test is adding one file
test_args = ['-Wno-unused-result']

test_programs += executable('unprivileged', 'harness/unprivileged.c',
  include_directories: root, dependencies: dependency('libseccomp'), build_by_default: false)
foreach name : ['breed', 'asker', 'mapper', 'churn', 'hog', 'shuffler']
  test_programs += executable(name, 'limits' / name + '.c',
    include_directories: root, dependencies: dependency('threads'), build_by_default: false)
endforeach
test_programs += executable('crash', 'limits/crash.c', link_args: '-static', build_by_default: false)

# tests/guest/NAME.c becomes tests/NAME.
check = static_library('check', 'harness/check.c',
  include_directories: root, build_by_default: false)
guest_libraries = [dependency('threads'), cc.find_library('m')]
foreach source : run_command(list_sources, 'guest', check: true).stdout().split()
  test_programs += executable(fs.stem(source), source,
    include_directories: root, link_with: check, dependencies: guest_libraries,
    c_args: test_args, override_options: ['optimization=1'], build_by_default: false)
endforeach

# tests/unit/NAME.c becomes tests/unit-NAME, linked against a sanitized copy of the product.
unit_dependencies = [sentry_dependencies, warden_dependencies, http_dependencies, capstone]
criterion = dependency('criterion', required: false)
if criterion.found()
  sanitize = ['-fsanitize=address,undefined', '-fno-sanitize-recover=all']
  sanitized_library = static_library('sanitized',
    base_sources, kernel_sources, rewriter_sources, terminal_sources, warden_sources,
    http_sources, net_sources,
    include_directories: root, dependencies: unit_dependencies, implicit_include_directories: false,
    c_args: sanitize + warden_args + ['-U_FORTIFY_SOURCE'], override_options: ['optimization=0'],
    build_by_default: false)
  foreach source : run_command(list_sources, 'unit', check: true).stdout().split()
    test_programs += executable('unit-' + fs.stem(source), source,
      include_directories: root, link_with: sanitized_library,
      dependencies: [criterion, unit_dependencies],
      c_args: sanitize + test_args, link_args: sanitize,
      override_options: ['optimization=0'], build_by_default: false)
  endforeach
endif

subdir('security')
subdir('fuzz')

alias_target('test-programs', test_programs)
