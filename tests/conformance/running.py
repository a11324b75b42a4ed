"""Runs a module in cordon, or on the host's kernel inside bubblewrap."""

import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conformance.suites import Module, Verdicts

SOURCE = Path(__file__).resolve().parents[2]
BUILD = SOURCE / "build"
LOGS = BUILD / "conformance"

ENVIRONMENT = ["PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/tmp/home", "LANG=C.UTF-8", "TERM=dumb"]

# cordon's hard limit: the lowest that hosts commonly have.
HOST_DESCRIPTORS = 4096

# Root keeps power over its own files and processes, and none over the host.
ROOT_CAPABILITIES = "CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETGID SETUID".split()


def bubblewrap() -> list[str]:
    """As near to cordon's default view as namespaces come: no network, no other process."""
    command = ["bwrap", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts",
               "--hostname", "localhost", "--die-with-parent", "--new-session", "--cap-drop", "ALL",
               "--proc", "/proc", "--dev", "/dev", "--ro-bind", str(SOURCE), "/source"]
    for path in ["/usr", "/etc", "/sys", "/bin", "/sbin", "/lib", "/lib64"]:
        command += ["--symlink", os.readlink(path)] if os.path.islink(path) else ["--ro-bind", path]
        command.append(path)
    for path in ["/tmp", "/var/tmp", "/dev/shm"]:
        command += ["--perms", "1777", "--size", str(5 << 30), "--tmpfs", path]
    for capability in ROOT_CAPABILITIES if os.geteuid() == 0 else []:
        command += ["--cap-add", f"CAP_{capability}"]
    return command


def log_path(module: Module, suffix: str) -> Path:
    path = LOGS / f"{module.name}.{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def host_directory(module: Module, *options: str) -> Iterator[list[str]]:
    """Yields the options with its path filled in, for a module that has one."""
    if module.host_setup is None:
        yield []
        return
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        subprocess.run(["sh", "-ec", module.host_setup], cwd=directory, check=True)
        yield [option.format(directory) for option in options]


def run(sandbox: list[str], module: Module, log: Path) -> Verdicts:
    """The log starts with the command, to be pasted into a shell."""
    script = f"mkdir -p /tmp/home /tmp/work && cd /tmp/work && {module.script}"
    command = [*sandbox, "env", "-i", *ENVIRONMENT, "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, errors="replace") as process:
        try:
            output, errors = process.communicate(timeout=module.seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            output, errors = process.communicate()
            errors += f"\nkilled after {module.seconds} s\n"
    log.write_text(f"{shlex.join(command)}\n\n{errors}\n{output}")
    return module.parse(output)


def run_in_cordon(module: Module, options: list[str]) -> Verdicts:
    command = ["prlimit", f"--nofile={HOST_DESCRIPTORS}", str(BUILD / "cordon"), "run",
               "--volume", f"{SOURCE}:/source:ro", *options]
    with host_directory(module, "-m", "512m", "--volume", "{}:/tmp/work") as more:
        return run(command + more, module, log_path(module, "cordon.log"))


def run_natively(module: Module, refresh: bool) -> Verdicts:
    """Verdicts are kept for as long as the script, the kernel and the user stay the same."""
    cache = log_path(module, "native.json")
    key = [module.script, os.uname().release, os.geteuid()]
    saved = json.loads(cache.read_text()) if cache.exists() and not refresh else {}
    if saved.get("key") == key:
        return dict(saved["verdicts"])
    with host_directory(module, "--bind", "{}", "/tmp/work") as more:
        verdicts = run(bubblewrap() + more, module, log_path(module, "native.log"))
    if verdicts:
        cache.write_text(json.dumps({"key": key, "verdicts": verdicts}, indent=1))
    return verdicts
