"""`sandbox.commands` and `sandbox.pty`."""

from __future__ import annotations

import builtins
import codecs
import signal
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, overload

from .accounts import E2B_HOME, E2B_IDS, account
from .errors import (CommandExitException, FileNotFoundException, NotFoundException,
                     SandboxException, TimeoutException)
from .process import CAPTURE_LIMIT, Allowance, Process, send_signal
from .protocol import Fields, Link, variables
from .results import CommandResult, ProcessInfo, PtySize
from .waiting import Condition, Handler, Work, call_back, deadline_in

Event = tuple[str | None, str | None, bytes | None]  # one of stdout, stderr and a terminal's bytes
Handlers = tuple[Handler[str] | None, Handler[str] | None, Handler[bytes] | None]

Decoder = codecs.getincrementaldecoder("utf-8")


async def dispatch(event: Event, handlers: Sequence[Handler[Any] | None]) -> None:
    for value, handler in zip(event, handlers):
        if value:
            await call_back(handler, value)


class AsyncCommandHandle:
    """A command that was started. Its output is read as it comes, whether or not anyone waits."""

    def __init__(self, commands: AsyncCommands, process: Process, info: ProcessInfo,
                 handlers: Handlers, terminal: bool) -> None:
        self.pid = process.pid
        self._commands, self._process, self._info = commands, process, info
        self._handlers, self._terminal = handlers, terminal
        self._decoders = {"stdout": Decoder("replace"), "stderr": Decoder("replace")}
        self._texts: dict[str, list[str]] = {"stdout": [], "stderr": []}
        self._unread: deque[Event] = deque()
        self._allowance = Allowance(commands.capture_limit)
        self._connected = True
        self._outcome: CommandResult | Exception | None = None
        self._changed = Condition(commands._link.scheduler)

    @property
    def stdout(self) -> str:
        return "".join(self._texts["stdout"])

    @property
    def stderr(self) -> str:
        return "".join(self._texts["stderr"])

    @property
    def exit_code(self) -> int | None:
        return self._outcome.exit_code if isinstance(self._outcome, CommandResult) else None

    @property
    def error(self) -> str | None:
        return self._outcome.error if isinstance(self._outcome, CommandResult) else None

    async def wait(self, on_pty: Handler[bytes] | None = None,
                   on_stdout: Handler[str] | None = None,
                   on_stderr: Handler[str] | None = None) -> CommandResult:
        """Passes on the output so far, and the rest. Raises CommandExitException unless 0."""
        while event := await self._next_event():
            await dispatch(event, (on_stdout, on_stderr, on_pty))
        if isinstance(self._outcome, Exception):
            raise self._outcome
        assert self._outcome
        return self._outcome

    async def __aiter__(self) -> AsyncIterator[Event]:
        while event := await self._next_event():
            yield event

    async def kill(self) -> bool:
        """Kills its process group. False if that had gone."""
        return await self._commands.kill(self.pid)

    async def send_stdin(self, data: str | bytes) -> None:
        await self._process.write(data.encode() if isinstance(data, str) else data)

    async def close_stdin(self) -> None:
        await self._process.close_input()

    async def disconnect(self) -> None:
        """Leaves it running, and drops its output until `commands.connect`."""
        self._connected = False

    async def _next_event(self) -> Event | None:
        """None once the command has exited. If it was cut short instead, raises why."""
        await self._changed.until(lambda: bool(self._unread or self._outcome))
        if not self._unread and self._outcome and not isinstance(self._outcome, CommandResult):
            raise self._outcome
        event = self._unread.popleft() if self._unread else None
        if event and event[2]:
            self._allowance.give_back(len(event[2]))
        return event

    async def _deliver(self, stream: str, data: bytes) -> None:
        """Empty `data` is the end of the stream."""
        event: Event = (None, None, data)
        if not self._terminal:
            text = self._decoders[stream].decode(data, final=not data)
            if not text:
                return
            self._texts[stream].append(text)
            event = (text, None, None) if stream == "stdout" else (None, text, None)
        if not self._handlers[2]:  # a terminal's bytes are handed over once, and not kept
            self._allowance.take(len(data))
            self._unread.append(event)
            self._changed.notify()
        await dispatch(event, self._handlers)

    async def _read_to_end(self, timeout: float | None) -> CommandResult:
        deadline = deadline_in(timeout)
        while self._process.status is None:
            chunks = await self._process.read(deadline)
            if chunks is None:
                raise TimeoutException(f"the command was killed after {timeout:g} s; "
                                       "timeout=0 sets no limit")
            for stream, data in chunks if self._connected else ():
                await self._deliver(stream, data)
        for stream in () if self._terminal else self._decoders:
            await self._deliver(stream, b"")
        code, words = self._process.ending()
        if code:
            return CommandExitException(self.stderr, self.stdout, code, words)
        return CommandResult(self.stderr, self.stdout, 0, None)

    async def _follow(self, timeout: float | None) -> None:
        outcome: CommandResult | Exception = SandboxException("the command was cancelled")
        try:
            outcome = await self._read_to_end(timeout)
        except Exception as failure:
            outcome = failure
        finally:
            self._commands._running.pop(self.pid, None)
            self._outcome = outcome
            self._changed.notify()
            await self._process.close()


async def in_shell(start: Callable[[list[str]], Work[AsyncCommandHandle]],
                   *arguments: str) -> AsyncCommandHandle:
    with suppress(FileNotFoundException):
        return await start(["/bin/bash", *arguments])
    return await start(["/bin/sh", *arguments])


class AsyncCommands:
    def __init__(self, link: Link) -> None:
        self.capture_limit = CAPTURE_LIMIT
        self._link = link
        self._running: dict[int, AsyncCommandHandle] = {}

    @overload
    async def run(self, cmd: str | Sequence[str], background: Literal[False] | None = None,
                  envs: Mapping[str, str] | None = None, user: str | None = None,
                  cwd: str | None = None, on_stdout: Handler[str] | None = None,
                  on_stderr: Handler[str] | None = None, stdin: bool | None = None,
                  timeout: float | None = 60, request_timeout: float | None = None,
                  ) -> CommandResult: ...

    @overload
    async def run(self, cmd: str | Sequence[str], background: Literal[True],
                  envs: Mapping[str, str] | None = None, user: str | None = None,
                  cwd: str | None = None, on_stdout: Handler[str] | None = None,
                  on_stderr: Handler[str] | None = None, stdin: bool | None = None,
                  timeout: float | None = 60, request_timeout: float | None = None,
                  ) -> AsyncCommandHandle: ...

    async def run(self, cmd: str | Sequence[str], background: bool | None = None,
                  envs: Mapping[str, str] | None = None, user: str | None = None,
                  cwd: str | None = None, on_stdout: Handler[str] | None = None,
                  on_stderr: Handler[str] | None = None, stdin: bool | None = None,
                  timeout: float | None = 60, request_timeout: float | None = None,
                  ) -> CommandResult | AsyncCommandHandle:
        """Runs a line of bash, or a list of arguments with no shell.

        Returns its result, or with `background` a handle. Its process group is killed after
        `timeout` seconds, unless that is 0. `stdin=True` opens the way for `send_stdin`.
        """
        streams = ("stdin", "stdout", "stderr") if stdin else ("stdout", "stderr")
        start = partial(self._start, envs, cwd, user, {}, streams,
                        (on_stdout, on_stderr, None), request_timeout)
        handle = await (in_shell(start, "-c", cmd) if isinstance(cmd, str) else start([*cmd]))
        if background:
            self._link.scheduler.spawn(handle._follow(timeout))
            return handle
        await handle._follow(timeout)
        return await handle.wait()

    async def _start(self, envs: Mapping[str, str] | None, cwd: str | None, user: str | None,
                     more: Fields, streams: Sequence[str], handlers: Handlers,
                     request_timeout: float | None, argv: builtins.list[str]) -> AsyncCommandHandle:
        user = await account(self._link, user, request_timeout)
        home = {"HOME": E2B_HOME} if user == E2B_IDS and self._link.made_home else {}
        fields: Fields = {"arg": argv, "env": variables({**home, **(envs or {})}), "cwd": cwd,
                          "user": user, **more}
        process = await Process.start(self._link, fields, streams, request_timeout)
        info = ProcessInfo(process.pid, None, argv[0], argv[1:], dict(envs or {}), cwd)
        handle = AsyncCommandHandle(self, process, info, handlers, "terminal" in more)
        self._running[handle.pid] = handle
        return handle

    def _find(self, pid: int) -> AsyncCommandHandle:
        if handle := self._running.get(pid):
            return handle
        raise NotFoundException(f"this process is running no command with pid {pid}")

    async def list(self, request_timeout: float | None = None) -> builtins.list[ProcessInfo]:
        """The commands and terminals that this process has running in the sandbox."""
        return [handle._info for handle in self._running.copy().values()]

    async def kill(self, pid: int, request_timeout: float | None = None) -> bool:
        """Kills a command's process group. False if there is none."""
        return await send_signal(self._link, pid, signal.SIGKILL, request_timeout)

    async def send_stdin(self, pid: int, data: str | bytes,
                         request_timeout: float | None = None) -> None:
        await self._find(pid).send_stdin(data)

    async def close_stdin(self, pid: int, request_timeout: float | None = None) -> None:
        await self._find(pid).close_stdin()

    async def connect(self, pid: int, on_stdout: Handler[str] | None = None,
                      on_stderr: Handler[str] | None = None) -> AsyncCommandHandle:
        """The handle of a command in `list`."""
        handle = self._find(pid)
        handle._connected = True
        if on_stdout or on_stderr:
            handle._handlers = (on_stdout, on_stderr, None)
        return handle


class AsyncPty:
    def __init__(self, commands: AsyncCommands) -> None:
        self._commands = commands

    async def create(self, size: PtySize, on_data: Handler[bytes] | None = None,
                     user: str | None = None, cwd: str | None = None,
                     envs: Mapping[str, str] | None = None, timeout: float | None = 60,
                     request_timeout: float | None = None) -> AsyncCommandHandle:
        """Starts an interactive shell on a terminal."""
        commands = self._commands
        more: Fields = {"terminal": 1, "rows": size.rows, "columns": size.cols}
        start = partial(commands._start, {"TERM": "xterm-256color", **(envs or {})}, cwd, user,
                        more, ("stdin", "stdout"), (None, None, on_data), request_timeout)
        handle = await in_shell(start, "-i")
        commands._link.scheduler.spawn(handle._follow(timeout))
        return handle

    async def send_stdin(self, pid: int, data: bytes, request_timeout: float | None = None) -> None:
        await self._commands.send_stdin(pid, data)

    async def resize(self, pid: int, size: PtySize, request_timeout: float | None = None) -> None:
        fields = {"pid": pid, "rows": size.rows, "columns": size.cols}
        await self._commands._link.ask("resize", fields, request_timeout)

    async def kill(self, pid: int, request_timeout: float | None = None) -> bool:
        return await self._commands.kill(pid, request_timeout)
