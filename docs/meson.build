doc_tables = executable('tables', 'tables.c', c_args: '-Wno-format-nonliteral',
  include_directories: root, link_with: filter_rules, dependencies: dependency('libseccomp'))

# Laid out as in the source, so that the links between them hold.
doc_dir = get_option('datadir') / 'doc/cordon'
install_data('../README.md', install_dir: doc_dir)
install_subdir('.', install_dir: doc_dir / 'docs', strip_directory: true,
  exclude_files: ['meson.build', 'tables.c', 'update.py'], exclude_directories: '__pycache__')
