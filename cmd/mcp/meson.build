warden_sources += files('answer.c', 'files.c', 'job.c', 'run.c', 'server.c', 'session.c', 'tools.c')
warden_sources += [
  custom_target(input: 'tools.json', output: 'mcp_tools.c',
    command: [embed, 'mcp_tools'], capture: true),
  custom_target(input: '../../sdk/python/cordon/interpreter.py', output: 'mcp_interpreter.c',
    command: [embed, 'mcp_interpreter'], capture: true),
]
