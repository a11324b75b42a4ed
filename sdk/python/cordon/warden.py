"""The `cordon start` process that holds a sandbox, and ends it if this process dies."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from .errors import InvalidArgumentException, SandboxException
from .waiting import READ, Scheduler, deadline_in

Setting = str | float | os.PathLike[str]
Option = bool | Setting | Sequence[Setting] | Mapping[str, str] | None

MESSAGES_MAX = 1 << 20
PREFIX = "cordon: "
FITS_ENV_FILE = re.compile(r"""\w+=(?![ \t]*(["'`])(?![^\\]*\1))[^\0\r\n]*""")  # no open quote


@lru_cache(maxsize=1)
def find_program(name: str, search_path: str | None) -> str:
    if found := shutil.which(name, path=search_path):
        return os.path.abspath(found)
    raise SandboxException(f"cannot find the program {name}; install it on PATH, or set CORDON")


def spell(value: Setting) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def flags(options: Mapping[str, Option]) -> list[str]:
    """pids_limit=9 is --pids-limit=9, True is a bare flag, and a list repeats one."""
    words = []
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(given, Mapping):
            given = [f"{key}={value}" for key, value in given.items()]
        if given is True:
            words.append(flag)
        elif given is not None and given is not False:
            for value in [given] if isinstance(given, (str, int, float, os.PathLike)) else given:
                words.append(f"{flag}={spell(value)}")
    if any("\0" in word for word in words):
        raise InvalidArgumentException("an option cannot hold a NUL")
    return words


class Warden:
    def __init__(self, options: Sequence[Mapping[str, Option]], envs: Sequence[str]) -> None:
        program = find_program(os.environ.get("CORDON") or "cordon", os.environ.get("PATH"))
        self._owner = os.getpid()
        words = [program, "start", "--foreground", f"--die-with={self._owner}"]
        # Any user can read a command line, so the proxy's URL comes in a policy, and variables come
        # by stdin where they can.
        words += [word for group in options for word in flags({**group, "proxy": None})]
        proxies = [word for group in options for word in flags({"proxy": group.get("proxy")})]
        lines = "".join(f"{each}\n" for each in envs if FITS_ENV_FILE.fullmatch(each))
        words += flags({"env": [each for each in envs if not FITS_ENV_FILE.fullmatch(each)],
                        "env_file": "/proc/self/fd/0" if lines else None})
        self._messages = tempfile.TemporaryFile(buffering=0)  # a pipe that nobody reads would fill
        self._kept = b""
        with open(os.memfd_create("policy"), "wb", buffering=0) as policy:
            if proxies:
                policy.write(json.dumps({"proxy": proxies[-1].partition("=")[2]}).encode())
                words.append(f"--policy=/proc/self/fd/{policy.fileno()}")
            # In a session of its own, it does not hear a Ctrl-C that was meant for us.
            self._process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                             stderr=self._messages, start_new_session=True,
                                             pass_fds=[policy.fileno()] if proxies else [])
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as stdin:  # it will have said why
            stdin.write(os.fsencode(lines))

    async def started(self, scheduler: Scheduler) -> str:
        """Waits until it is ready, and returns the sandbox's name."""
        assert self._process.stdout
        with self._process.stdout as announcement:
            try:
                await scheduler.ready({announcement.fileno(): READ}, deadline_in(None))
            except BaseException:
                self.reap()
                raise
            if name := announcement.readline():
                return name.decode().strip()
        self.reap()
        raise SandboxException("the sandbox did not start: " + self.messages().removeprefix(PREFIX))

    def has_exited(self) -> bool:
        """A fork of the process that started it cannot tell."""
        return os.getpid() == self._owner and self._process.poll() is not None

    def reap(self) -> None:
        """Ends it, if it is not on its way out already, and waits for that."""
        self._process.terminate()
        self._process.wait()
        self.messages()
        self._messages.close()

    def messages(self) -> str:
        """The end of what it has written to stderr."""
        if not self._messages.closed:
            size = os.fstat(fd := self._messages.fileno()).st_size
            self._kept = os.pread(fd, min(size, MESSAGES_MAX), max(size - MESSAGES_MAX, 0))
        return self._kept.decode(errors="replace").rstrip()

    def last_words(self) -> str:
        last = self.messages().rpartition("\n")[2]
        return last.removeprefix(PREFIX) if self._process.poll() != 0 else ""
