# cordon looks for these where it looks for its helpers, so the build tree gets a copy too.
copy = ['cat', '@INPUT@']
foreach name : ['claude.json', 'codex.json', 'gemini.json', 'opencode.json']
  custom_target(input: name, output: name, command: copy, capture: true,
    install: true, install_dir: helper_dir / 'agents')
endforeach

subdir('settings')
