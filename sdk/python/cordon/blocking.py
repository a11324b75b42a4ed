"""The ordinary form of the SDK: each method runs its asyncio form on the scheduler that blocks."""

from __future__ import annotations

import builtins
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar, overload

from .commands import AsyncCommandHandle, AsyncCommands, AsyncPty, Event
from .files import AsyncFilesystem
from .results import CommandResult, SandboxInfo, SandboxQuery
from .sandbox import AsyncSandbox, also_by_id
from .waiting import THREADS, Handler, Work, complete

P = ParamSpec("P")
R = TypeVar("R")


def blocking(method: Callable[Concatenate[Any, P], Work[R]]) -> Callable[Concatenate[Any, P], R]:
    @wraps(method)
    def call(self: Any, /, *arguments: P.args, **options: P.kwargs) -> R:
        return complete(method(self._inner, *arguments, **options))

    return call


def with_handle(method: Callable[Concatenate[Any, P], Work[AsyncCommandHandle]],
                ) -> Callable[Concatenate[Any, P], CommandHandle]:
    @wraps(method)
    def call(self: Any, /, *arguments: P.args, **options: P.kwargs) -> CommandHandle:
        return CommandHandle(complete(method(self._inner, *arguments, **options)))

    return call


class CommandHandle:
    """A command in the background. Iterating gives (stdout, stderr, pty), one of them set."""

    def __init__(self, inner: AsyncCommandHandle) -> None:
        self._inner = inner
        self.pid = inner.pid

    def __iter__(self) -> Iterator[Event]:
        while event := complete(self._inner._next_event()):
            yield event

    wait = blocking(AsyncCommandHandle.wait)
    kill = blocking(AsyncCommandHandle.kill)
    send_stdin = blocking(AsyncCommandHandle.send_stdin)
    close_stdin = blocking(AsyncCommandHandle.close_stdin)
    disconnect = blocking(AsyncCommandHandle.disconnect)


class Commands:
    def __init__(self, inner: AsyncCommands) -> None:
        self._inner = inner

    @overload
    def run(self, cmd: str | Sequence[str], background: Literal[False] | None = None,
            envs: Mapping[str, str] | None = None, user: str | None = None, cwd: str | None = None,
            on_stdout: Handler[str] | None = None, on_stderr: Handler[str] | None = None,
            stdin: bool | None = None, timeout: float | None = 60,
            request_timeout: float | None = None) -> CommandResult: ...

    @overload
    def run(self, cmd: str | Sequence[str], background: Literal[True],
            envs: Mapping[str, str] | None = None, user: str | None = None, cwd: str | None = None,
            on_stdout: Handler[str] | None = None, on_stderr: Handler[str] | None = None,
            stdin: bool | None = None, timeout: float | None = 60,
            request_timeout: float | None = None) -> CommandHandle: ...

    def run(self, *arguments: Any, **options: Any) -> CommandResult | CommandHandle:
        """See AsyncCommands.run. In the background, callbacks run on a thread of their own."""
        outcome = complete(self._inner.run(*arguments, **options))
        return CommandHandle(outcome) if isinstance(outcome, AsyncCommandHandle) else outcome

    list = blocking(AsyncCommands.list)
    kill = blocking(AsyncCommands.kill)
    send_stdin = blocking(AsyncCommands.send_stdin)
    close_stdin = blocking(AsyncCommands.close_stdin)
    connect = with_handle(AsyncCommands.connect)


class Pty:
    def __init__(self, inner: AsyncPty) -> None:
        self._inner = inner

    create = with_handle(AsyncPty.create)
    send_stdin = blocking(AsyncPty.send_stdin)
    resize = blocking(AsyncPty.resize)
    kill = blocking(AsyncPty.kill)


def iterate(blocks: AsyncGenerator[bytes, None]) -> Iterator[bytes]:
    async def take() -> bytes:
        return await anext(blocks, b"")

    async def close() -> None:
        await blocks.aclose()

    try:
        while block := complete(take()):
            yield block
    finally:
        complete(close())


class Filesystem:
    def __init__(self, inner: AsyncFilesystem) -> None:
        self._inner = inner

    @overload
    def read(self, path: str, format: Literal["text"] = "text", user: str | None = None,
             request_timeout: float | None = None) -> str: ...

    @overload
    def read(self, path: str, format: Literal["bytes"], user: str | None = None,
             request_timeout: float | None = None) -> bytearray: ...

    @overload
    def read(self, path: str, format: Literal["stream"], user: str | None = None,
             request_timeout: float | None = None) -> Iterator[bytes]: ...

    def read(self, *arguments: Any, **options: Any) -> str | bytearray | Iterator[bytes]:
        """A regular file, as UTF-8 text, as bytes, or block by block."""
        content = complete(self._inner.read(*arguments, **options))
        return content if isinstance(content, (str, bytearray)) else iterate(content)

    write = blocking(AsyncFilesystem.write)
    write_files = blocking(AsyncFilesystem.write_files)
    list = blocking(AsyncFilesystem.list)
    get_info = blocking(AsyncFilesystem.get_info)
    exists = blocking(AsyncFilesystem.exists)
    make_dir = blocking(AsyncFilesystem.make_dir)
    rename = blocking(AsyncFilesystem.rename)
    remove = blocking(AsyncFilesystem.remove)


class Sandbox:
    """A live sandbox, which any number of threads may use. `Sandbox()` is `Sandbox.create()`."""

    def __init__(self, template: str | None = None, timeout: float | None = None,
                 metadata: Mapping[str, str] | None = None, envs: Mapping[str, str] | None = None,
                 **options: Any) -> None:
        self._wrap(complete(AsyncSandbox.create(template, timeout, metadata, envs,
                                                _scheduler=THREADS, **options)))

    def _wrap(self, inner: AsyncSandbox) -> Sandbox:
        self._inner = inner
        self.sandbox_id = inner.sandbox_id
        self.commands = Commands(inner.commands)
        self.files = Filesystem(inner.files)
        self.pty = Pty(inner.pty)
        return self

    @classmethod
    def create(cls, template: str | None = None, timeout: float | None = None,
               metadata: Mapping[str, str] | None = None, envs: Mapping[str, str] | None = None,
               **options: Any) -> Sandbox:
        """See AsyncSandbox.create."""
        return cls(template, timeout, metadata, envs, **options)

    @classmethod
    def _by_id(cls, sandbox_id: str) -> Sandbox:
        return cls.__new__(cls)._wrap(AsyncSandbox._by_id(sandbox_id, THREADS))

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()

    @also_by_id
    def connect(self, timeout: float | None = None,
                request_timeout: float | None = None) -> Sandbox:
        """Reaches any live sandbox of this user, and resumes it if it is paused."""
        complete(self._inner.connect(timeout, request_timeout))
        return self

    @also_by_id
    def kill(self, request_timeout: float | None = None) -> bool:
        """Ends the sandbox, and waits until it is gone. False if it already was."""
        return complete(self._inner.kill(request_timeout))

    @also_by_id
    def set_timeout(self, timeout: float, request_timeout: float | None = None) -> None:
        """Ends the sandbox `timeout` seconds from now; or with 0, never."""
        complete(self._inner.set_timeout(timeout, request_timeout))

    @also_by_id
    def pause(self, request_timeout: float | None = None) -> None:
        """Freezes its processes until `connect`. Its time keeps running."""
        complete(self._inner.pause(request_timeout))

    @also_by_id
    def get_info(self, request_timeout: float | None = None) -> SandboxInfo:
        return complete(self._inner.get_info(request_timeout))

    @staticmethod
    def list(query: SandboxQuery | None = None) -> builtins.list[SandboxInfo]:
        """This user's live sandboxes."""
        return complete(AsyncSandbox.list(query, _scheduler=THREADS))

    @property
    def notices(self) -> str:
        """What cordon has said of a sandbox that this process made, such as what it refused."""
        return self._inner.notices

    is_running = blocking(AsyncSandbox.is_running)
    diff = blocking(AsyncSandbox.diff)
    patch = blocking(AsyncSandbox.patch)
    commit = blocking(AsyncSandbox.commit)
    run_code = blocking(AsyncSandbox.run_code)
    create_code_context = blocking(AsyncSandbox.create_code_context)
    list_code_contexts = blocking(AsyncSandbox.list_code_contexts)
    restart_code_context = blocking(AsyncSandbox.restart_code_context)
    remove_code_context = blocking(AsyncSandbox.remove_code_context)
