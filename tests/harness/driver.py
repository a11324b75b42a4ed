"""Builds programs, stages them, and runs them in and out of cordon."""

import fcntl
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
NOBODY = 65534
TIMEOUT = 120
machine_proxies = {}  # the variables that conftest.py took away, for installing packages


def build(target):
    """Brings a ninja target up to date, and returns its path."""
    with open(BUILD / "tests.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        ninja = subprocess.run(["ninja", "-C", BUILD, target], capture_output=True, text=True)
    assert ninja.returncode == 0, ninja.stdout + ninja.stderr
    return BUILD / target


class Stage:
    """A copy of the build's programs, since other users may be unable to reach the checkout."""

    def __init__(self, directory):
        self.directory = directory
        self.cordon = directory / "cordon"
        for target in json.loads((BUILD / "meson-info/intro-targets.json").read_text()):
            if target["build_by_default"] and target["type"] in ("executable", "custom"):
                for path in map(Path, target["filename"]):
                    if path.is_file():
                        self._copy(path.relative_to(BUILD))

    def program(self, target):
        """The staged path of a ninja target such as "tests/pipes", built if need be."""
        if not (self.directory / target).exists():
            build(target)
            self._copy(target)
        return self.directory / target

    def _copy(self, name):
        copy = self.directory / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILD / name, copy)
        copy.chmod(0o755)


class Cordon:
    """One user's cordon. Keyword arguments are those of `subprocess`; output is captured text.

    `scratch` is an empty directory of that user's, and where commands start.
    """

    def __init__(self, stage, unprivileged, fast_paths):
        self.stage = stage
        self.unprivileged = unprivileged
        self.fast_paths = fast_paths
        drops_root = unprivileged and os.geteuid() == 0
        self.uid, self.gid = (NOBODY, NOBODY) if drops_root else (os.geteuid(), os.getegid())
        self.scratch = self.own(Path(tempfile.mkdtemp(prefix="t", dir=stage.directory)))
        self.scratch.chmod(0o755)
        home = stage.directory / f"home-{self.uid}"
        if not home.exists():
            home.mkdir()
            self.own(home)
        self.env = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(home),
            "XDG_CACHE_HOME": str(home / ".cache"),
        }
        self.prefix = []  # of every command line
        self._started = []

    def own(self, path):
        """Gives a tree that the test made to the user. Returns `path`."""
        for entry in [path, *path.rglob("*")]:
            os.lchown(entry, self.uid, self.gid)
        return path

    def argv(self, *args):
        """The whole command line for `cordon ARGS...`."""
        return [*self._launcher("--docker"), str(self.stage.cordon), *map(str, args)]

    def run_argv(self, *args):
        """The whole command line for `cordon run ARGS...`."""
        return self.argv("run", *([] if self.fast_paths else ["--fast-paths=off"]), *args)

    def command(self, *args, **options):
        """`cordon ARGS...`, to its end."""
        return self._run(self.argv(*args), options)

    def run(self, *args, **options):
        """`cordon run ARGS...`, to its end."""
        return self._run(self.run_argv(*args), options)

    def output(self, *args, **options):
        """The stdout of a `cordon run ARGS...` that must succeed."""
        result = self.run(*args, **options)
        assert result.returncode == 0, f"status {result.returncode}: {result.stderr}"
        return result.stdout

    def native(self, *args, **options):
        """A program as the same user, outside cordon and without Docker's filter."""
        return self._run([*self._launcher(), *map(str, args)], options)

    def start(self, *args, **options):
        """`cordon run ARGS...` as a Popen with three pipes. It is killed when the test ends."""
        return self.spawn(self.run_argv(*args), **options)

    def spawn(self, argv, **options):
        """The same for a whole command line."""
        options = self._defaults({"stdin": subprocess.PIPE, **options})
        self._started.append(subprocess.Popen(argv, **options))
        return self._started[-1]

    def stop_started(self):
        for process in self._started:
            process.kill()
            process.wait()

    def _launcher(self, *flags):
        if not self.unprivileged:
            return self.prefix
        return [*self.prefix, str(self.stage.program("tests/unprivileged")), *flags]

    def _defaults(self, options):
        """`env` adds to the environment; everything else replaces a default."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        env = {**self.env, **options.get("env", {})}
        return {"cwd": self.scratch, "umask": 0o022, "text": True, **pipes, **options, "env": env}

    def _run(self, argv, options):
        stdin = {} if "input" in options else {"stdin": subprocess.DEVNULL}
        return subprocess.run(argv, **self._defaults({"timeout": TIMEOUT, **stdin, **options}))
