foreach name : ['codex.toml', 'gemini.json']
  custom_target(input: name, output: name, command: copy, capture: true,
    install: true, install_dir: helper_dir / 'agents/settings')
endforeach
