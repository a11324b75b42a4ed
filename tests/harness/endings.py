"""The ways in which a run can end, after none of which its work may be lost.

    for ending in endings():
        run = Run(cordon, ending, "--workspace", work, "--commit")
        run.sh("echo work > file")
        run.end()
        assert (work / "file").exists() == ending.commits

Where `commits` is false, --commit keeps the changes instead; `apply_kept` writes them.
"""

import contextlib
import os
import pty
import shlex
import signal
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from harness.driver import TIMEOUT, Cordon

DONE = "that is done:"


@dataclass(frozen=True)
class Ending:
    name: str
    act: Callable[["Run"], object]
    status: int | None  # cordon's, if its changes could all be written; None if it is not known
    commits: bool = False
    command: Literal["run", "start", "mcp"] = "run"
    options: tuple[str, ...] = ()
    stderr: Literal["file", "pipe", "terminal"] = "file"

    def __str__(self) -> str:
        return self.name


class Run:
    """A sandbox that runs scripts until it is ended. One at a time for each `cordon`."""

    def __init__(self, cordon: Cordon, ending: Ending, *options: object) -> None:
        self.cordon, self.ending = cordon, ending
        self.socket = cordon.scratch / "ending.socket"
        self.log = cordon.scratch / "ending.log"
        words = [*options, *ending.options]
        if ending.command == "run":
            argv = cordon.run_argv(*words, "sh")
        else:
            paths = "--fast-paths=" + ("on" if cordon.fast_paths else "off")
            argv = cordon.argv(ending.command, paths, "--socket", self.socket, *words)
        if ending.command == "start":
            self.owner = cordon.spawn(["cat"])
            argv += ["--foreground", f"--die-with={self.owner.pid}"]
        self.far_end, self.stderr = self._open_stderr()
        self.process = cordon.spawn(argv, stderr=self.stderr, start_new_session=True)
        if ending.command == "mcp":
            self.type('{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params":'
                      ' {"name": "run_code", "arguments": {"code": "1"}}}')
        if ending.command != "run":
            assert self.process.stdout.readline(), self.said()

    def _open_stderr(self) -> tuple[int, int]:
        self.log.write_text("")
        if self.ending.stderr == "file":
            return os.open(self.log, os.O_RDONLY), os.open(self.log, os.O_WRONLY | os.O_APPEND)
        return os.pipe() if self.ending.stderr == "pipe" else pty.openpty()

    def sh(self, script: str) -> str:
        """The output of a script that must succeed."""
        if self.ending.command != "run":
            return self.ask("exec", "sh", "-ec", script)
        self.type(f"sh -ec {shlex.quote(script)} < /dev/null; echo {DONE}$?")
        output = ""
        while DONE not in output:
            line = self.process.stdout.readline()
            assert line, self.said()
            output += line
        output, _, status = output.rpartition(DONE)
        assert status == "0\n", self.said()
        return output

    def end(self) -> int:
        """Ends it in its way, and returns cordon's status once all of cordon has gone."""
        self.ending.act(self)
        status = self.process.wait(TIMEOUT)
        for fd in {self.far_end, self.stderr} - {-1}:
            os.close(fd)
        return status

    def said(self) -> str:
        """Its stderr, if that is a file."""
        return self.log.read_text(errors="replace")

    def type(self, line: str) -> None:
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def ask(self, command: str, *words: str) -> str:
        result = self.cordon.command(command, self.socket, *words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def close_stderr(self) -> None:
        os.close(self.far_end)
        self.far_end = -1


def typing(line: str) -> Callable[[Run], None]:
    return lambda run: run.type(line)


def sending(number: int) -> Callable[[Run], None]:
    return lambda run: os.killpg(run.process.pid, number)


def in_turn(*acts: Callable[[Run], object]) -> Callable[[Run], Any]:
    return lambda run: [act(run) for act in acts]


def pester(run: Run) -> None:
    """As impatient fingers do, through the hand-over and the commit."""
    while run.process.poll() is None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            os.killpg(run.process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.process.wait(0.001)


def fill_stderr(run: Run) -> None:
    fd = os.open(f"/proc/self/fd/{run.stderr}", os.O_WRONLY | os.O_NONBLOCK)
    for size in (4096, 1):
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(fd, bytes(size))
    os.close(fd)


def close_stdout(run: Run) -> None:
    run.process.stdout.close()
    run.type("echo anybody")


def stop(run: Run) -> None:
    run.cordon.command("stop", run.socket)


def pause(run: Run) -> None:
    run.ask("pause")


def time_out(run: Run) -> None:
    run.ask("extend", "1ms")


def kill_mcp(run: Run) -> None:
    """Its warden lives on for a moment, and is not our child."""
    waiter = run.cordon.spawn(run.cordon.argv("exec", run.socket, "sh", "-c", "echo; sleep 600"))
    waiter.stdout.readline()
    os.killpg(run.process.pid, signal.SIGKILL)
    waiter.wait(TIMEOUT)


def endings() -> list[Ending]:
    term, hog = signal.SIGTERM, "exec python3 -c 'import time; b = b\"x\" * 2**29; time.sleep(60)'"
    signals = [signal.SIGINT, term, signal.SIGHUP, signal.SIGQUIT, signal.SIGALRM, signal.SIGXCPU]
    return [
        Ending("success", typing("exit 0"), 0, commits=True),
        Ending("failure", typing("exit 3"), 3),
        Ending("killed", typing("kill -KILL $$"), 137),
        Ending("cpu-time", typing("while :; do :; done"), 124, options=("--cpu-time=2",)),
        Ending("max-output", typing("yes >&2"), 137, options=("--max-output=1m",)),
        Ending("memory", typing(hog), 137, options=("--memory=128m",)),
        *(Ending(number.name, sending(number), 128 + number) for number in signals),
        Ending("pestered", pester, None),
        Ending("stdout-closed", close_stdout, 128 + signal.SIGPIPE),
        Ending("stderr-closed", in_turn(Run.close_stderr, typing("exit 3")), 3, stderr="pipe"),
        Ending("stderr-full", in_turn(fill_stderr, pester), None, stderr="pipe"),
        Ending("terminal-closed", in_turn(Run.close_stderr, sending(signal.SIGHUP)), 129,
               stderr="terminal"),
        Ending("live-stop", stop, 0, True, "start"),
        Ending("live-paused-stop", in_turn(pause, stop), 0, True, "start"),
        Ending("live-SIGTERM", sending(term), 0, True, "start"),
        Ending("live-pestered", pester, 0, True, "start"),
        Ending("live-owner-dies", lambda run: run.owner.kill(), 0, True, "start"),
        Ending("live-timeout", time_out, 124, False, "start"),
        Ending("live-paused-timeout", in_turn(pause, time_out), 124, False, "start"),
        Ending("mcp-client-leaves", lambda run: run.process.stdin.close(), 0, True, "mcp"),
        Ending("mcp-killed", kill_mcp, -signal.SIGKILL, True, "mcp"),
    ]


def kept_for(cordon: Cordon, directory: object) -> list[list[str]]:
    """The arguments of each `cordon apply` that `cordon kept` gives for it, newest first."""
    result = cordon.command("kept")
    assert (result.returncode, result.stderr) == (0, "")
    return [shlex.split(line.partition("  cordon ")[2]) for line in result.stdout.splitlines()
            if line.endswith(" " + shlex.quote(str(directory)))]


def apply_kept(cordon: Cordon, directory: object, *options: str) -> None:
    for words in reversed(kept_for(cordon, directory)):
        result = cordon.command(*words, *options)
        assert result.returncode == 0, result.stderr
