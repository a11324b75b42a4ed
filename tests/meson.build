# Nothing here is built by default: pytest builds each program when a test first asks for it.
fs = import('fs')
test_programs = []
test_args = ['-Wno-unused-result']

test_programs += executable('unprivileged', 'harness/unprivileged.c',
  include_directories: root, dependencies: dependency('libseccomp'), build_by_default: false)
foreach name : ['breed', 'churn', 'hog']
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

# tests/unit/NAME.c becomes tests/unit-NAME, linked against a sanitized copy of the kernel. A program
# offers more to test by adding to `unit_sources`, and what those need to `unit_dependencies`.
criterion = dependency('criterion', required: false)
if criterion.found()
  sanitize = ['-fsanitize=address,undefined', '-fno-sanitize-recover=all']
  under_test = unit_sources
  foreach source : base_sources + kernel_sources
    under_test += meson.project_source_root() / source
  endforeach
  sanitized_library = static_library('sanitized', under_test,
    include_directories: root, dependencies: unit_dependencies,
    c_args: sanitize, override_options: ['optimization=0'], build_by_default: false)
  foreach source : run_command(list_sources, 'unit', check: true).stdout().split()
    test_programs += executable('unit-' + fs.stem(source), source,
      include_directories: root, link_with: sanitized_library,
      dependencies: [criterion, unit_dependencies],
      c_args: sanitize + test_args, link_args: sanitize,
      override_options: ['optimization=0'], build_by_default: false)
  endforeach
endif

subdir('walls')
subdir('fuzz')

alias_target('test-programs', test_programs)
