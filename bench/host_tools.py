"""What --host-tools adds to a start, on a developer's PATH that is built for the purpose.

usage: ./dev bench-host-tools [--runs N] [--scale N]
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

CORDON = os.environ.get("CORDON", "cordon")
SYSTEM = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def program(path: Path, text: str = "\x7fELF") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def link(path: Path, target: Path | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def furnish(home: Path, scale: int) -> dict[str, str]:
    """Returns the environment of its user."""
    conda, node = home / "miniforge3", home / ".nvm/versions/node/v22.1.0"
    python = home / ".pyenv/versions/3.12.1/bin/python3"
    program(python)
    program(home / ".pyenv/libexec/pyenv", "#!/usr/bin/env bash\n")
    link(home / ".pyenv/bin/pyenv", "../libexec/pyenv")
    program(conda / "conda-meta/history")
    program(home / ".cargo/bin/rustup")
    program(home / ".rustup/toolchains/stable/bin/rustc")
    for i in range(1000 * scale):
        program(conda / f"bin/conda{i}", f"#!{conda}/bin/python\n")
        program(home / f".linuxbrew/Cellar/f{i // 10}/1.0/bin/brew{i}")
        link(home / f".linuxbrew/bin/brew{i}", f"../Cellar/f{i // 10}/1.0/bin/brew{i}")
    for i in range(300 * scale):
        program(home / f".pyenv/shims/shim{i}", f"#!/bin/bash\nexec {home}/.pyenv/libexec/pyenv\n")
        program(home / f".local/bin/pip{i}", f"#!{python}\n")
    for i in range(40 * scale):
        program(home / f"go/bin/go{i}")
        program(home / f"bin/own{i}", "#!/bin/sh\n")
    for i in range(15):
        link(home / f".cargo/bin/cargo{i}", "rustup")
        program(node / f"lib/node_modules/p{i}/cli.js", "#!/usr/bin/env node\n")
        link(node / f"bin/npm{i}", f"../lib/node_modules/p{i}/cli.js")
    for i in range(8):
        venv = home / f".local/share/pipx/venvs/p{i}"
        program(venv / "pyvenv.cfg", f"home = {python.parent}\n")
        program(venv / "bin/tool", f"#!{venv}/bin/python\n")
        link(venv / "bin/python", python)
        link(home / f".local/bin/pipx{i}", venv / "bin/tool")
    (home / ".gitconfig").write_text("[user]\nname = A\nemail = a@example.com\n")
    path = [home / name for name in ("bin", ".local/bin", ".pyenv/shims", ".pyenv/bin",
                                     ".cargo/bin", "go/bin", ".linuxbrew/bin")]
    path += node / "bin", conda / "bin"
    return {"HOME": str(home), "PATH": ":".join([*map(str, path), SYSTEM]),
            "CONDA_PREFIX": str(conda), "PYENV_ROOT": str(home / ".pyenv"), "SHELL": "/bin/bash"}


def milliseconds(options: list[str], env: dict[str, str]) -> float:
    start = time.perf_counter()
    subprocess.run([CORDON, "run", *options, "true"], env=env, cwd="/", check=True)
    return (time.perf_counter() - start) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--scale", type=int, default=1, help="times as many programs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
        env = furnish(Path(home), arguments.scale)
        count = sum(len(os.listdir(directory)) for directory in
                    {os.path.realpath(entry) for entry in env["PATH"].split(":")})
        pairs = [(milliseconds([], env), milliseconds(["--host-tools"], env))
                 for _ in range(arguments.runs)]
    print(f"`cordon run true`, with {count} files on PATH")
    for name, rank in ("median", len(pairs) // 2), ("best", 0):
        plain, tools = (sorted(times)[rank] for times in zip(*pairs))
        print(f"{name:8}{plain:6.2f} ms, with --host-tools {tools:6.2f} ms: "
              f"{tools - plain:+.2f} ms, {tools / plain:.2f}x")


if __name__ == "__main__":
    main()
