warden_sources += files('agent.c', 'changes.c', 'completion.c', 'doctor.c', 'images.c', 'manual.c',
  'tools.c')

# What `cordon syscalls` prints.
warden_sources += custom_target(output: 'syscalls_text.c', capture: true,
  input: custom_target(output: 'syscalls.txt', command: [doc_tables, 'text'], capture: true),
  command: [embed, 'syscalls_text'])
