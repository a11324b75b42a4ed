"""A sandbox's life, in the asyncio form. blocking.py has the other."""

from __future__ import annotations

import builtins
import errno
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from .accounts import E2B_HOME
from .cells import Cell, Interpreter
from .commands import AsyncCommands, AsyncPty
from .errors import (CommitException, InvalidArgumentException, NotFoundException, SandboxException,
                     tolerating)
from .files import AsyncFilesystem
from .options import implied_options, without_zero_times
from .process import CAPTURE_LIMIT, Allowance
from .protocol import REQUEST_TIMEOUT, Link, runtime_directory, variables
from .questions import Approver, attend
from .results import (Change, Context, Execution, ExecutionError, OutputMessage, Result,
                      SandboxInfo, SandboxQuery, SandboxState, Unwritten)
from .waiting import TASKS, Handler, Scheduler
from .warden import Option, Warden

P = ParamSpec("P")
R = TypeVar("R")

CLOUD_OPTIONS = ("api_key", "domain", "secure", "debug")  # accepted, and of no use here
LIST_PATIENCE = 2.0
STATUS_FAILED = "125"
BENIGN_REASONS = ("hidden", "held", "needed", "stranded", "occupied", "together")

# So that `connect` finds the commands and variables that this process has in a sandbox.
known: dict[tuple[str, Scheduler], AsyncSandbox] = {}
os.register_at_fork(after_in_child=known.clear)


class also_by_id(Generic[P, R]):
    """A method that the class has too, with a sandbox's id in front: `Sandbox.kill(id)`."""

    def __init__(self, method: Callable[Concatenate[Any, P], R]) -> None:
        self.method = method
        self.__doc__ = method.__doc__

    @overload
    def __get__(self, instance: None, owner: Any) -> Callable[Concatenate[str, P], R]: ...

    @overload
    def __get__(self, instance: object, owner: Any) -> Callable[P, R]: ...

    def __get__(self, instance: object, owner: Any) -> Callable[..., R]:
        def by_id(sandbox_id: str, *arguments: Any, **options: Any) -> R:
            return self.method(owner._by_id(sandbox_id), *arguments, **options)

        if instance is None:
            return by_id
        return partial(self.method, instance)


def check_language(language: str | None) -> None:
    if (language or "python").lower() != "python":
        raise InvalidArgumentException(f"run_code runs Python; run {language} with commands.run")


class AsyncSandbox:
    """A live sandbox. Make one with `await AsyncSandbox.create()`."""

    def __init__(self, link: Link) -> None:
        self.sandbox_id = link.sandbox_id
        self.commands = AsyncCommands(link)
        self.files = AsyncFilesystem(link)
        self.pty = AsyncPty(self.commands)
        self._link = link
        self._interpreters = {"default": Interpreter(link, Context("default", "python", None))}

    @classmethod
    async def create(cls, template: str | None = None, timeout: float | None = None,
                     metadata: Mapping[str, str] | None = None,
                     envs: Mapping[str, str] | None = None, *,
                     allow_internet_access: bool | None = None,
                     request_timeout: float = REQUEST_TIMEOUT, capture_limit: int = CAPTURE_LIMIT,
                     on_question: Approver | None = None, _scheduler: Scheduler = TASKS,
                     **options: Option) -> AsyncSandbox:
        """Starts a sandbox, which ends after `timeout` seconds or with this process.

        `template` is an image, as --image takes it. `options` are those of `cordon start`:
        workspace=".", memory="512m", allow=["example.com"], read_only=True.
        """
        for sandbox in known.copy().values():
            if sandbox._link.scheduler is _scheduler and sandbox._link.has_ended():
                await sandbox._forget()

        settings = {name: value for name, value in options.items() if name not in CLOUD_OPTIONS}
        extra = implied_options(settings, template, timeout, allow_internet_access)
        extra["label"] = variables(metadata)
        home = {"HOME": E2B_HOME, "SHELL": "/bin/bash"} if "workdir" in extra else {}
        warden = Warden([extra, without_zero_times(settings)], variables({**home, **(envs or {})}))
        name = await warden.started(_scheduler)

        socket = settings.get("socket")
        link = Link(os.path.abspath(str(socket)) if socket else name, _scheduler)
        link.warden, link.request_timeout, link.made_home = warden, request_timeout, bool(home)
        sandbox = known[link.sandbox_id, _scheduler] = cls(link)
        sandbox.commands.capture_limit = capture_limit
        if on_question:
            await attend(link, on_question)
        return sandbox

    @classmethod
    def _by_id(cls, sandbox_id: str, scheduler: Scheduler = TASKS) -> AsyncSandbox:
        found = known.get((sandbox_id, scheduler))
        return found if found and not found._link.has_ended() else cls(Link(sandbox_id, scheduler))

    async def _forget(self) -> None:
        """The sandbox is gone."""
        if known.get(key := (self.sandbox_id, self._link.scheduler)) is self:
            known.pop(key, None)
        if self._link.warden:
            self._link.warden.reap()
        for interpreter in self._interpreters.copy().values():
            await interpreter.release()

    async def __aenter__(self) -> AsyncSandbox:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.kill()

    @also_by_id
    async def connect(self, timeout: float | None = None,
                      request_timeout: float | None = None) -> AsyncSandbox:
        """Reaches any live sandbox of this user, and resumes it if it is paused."""
        await self._link.ask("unpause", {}, request_timeout)
        if timeout is not None:
            await self.set_timeout(timeout, request_timeout)
        known[self.sandbox_id, self._link.scheduler] = self
        return self

    @also_by_id
    async def kill(self, request_timeout: float | None = None) -> bool:
        """Ends the sandbox, and waits until it is gone. False if it already was."""
        reply = None
        with tolerating(errno.ESHUTDOWN):
            reply = await self._link.ask("stop", {}, request_timeout or 0)
        await self._forget()
        if reply and reply.text("exit") == STATUS_FAILED:
            why = self.notices or reply.text("message")
            raise SandboxException(f"the sandbox ended badly: {why}")
        return reply is not None

    @also_by_id
    async def set_timeout(self, timeout: float, request_timeout: float | None = None) -> None:
        """Ends the sandbox `timeout` seconds from now; or with 0, never."""
        await self._link.ask("timeout", {"ms": math.ceil(timeout * 1000)}, request_timeout)

    @also_by_id
    async def pause(self, request_timeout: float | None = None) -> None:
        """Freezes its processes until `connect`. Its time keeps running."""
        await self._link.ask("pause", {}, request_timeout)

    @also_by_id
    async def get_info(self, request_timeout: float | None = None) -> SandboxInfo:
        reply = await self._link.ask("info", {}, request_timeout)
        now, ms = datetime.now(timezone.utc), timedelta(milliseconds=1)
        end = now + reply.number("left_ms") * ms if reply.text("left_ms") else None
        return SandboxInfo(self.sandbox_id, SandboxState(reply.text("state")),
                           now - reply.number("age_ms") * ms, end,
                           dict(label.partition("=")[::2] for label in reply.values("label")))

    async def is_running(self, request_timeout: float | None = None) -> bool:
        with tolerating(errno.ESHUTDOWN):
            return (await self.get_info(request_timeout)).state is SandboxState.RUNNING
        return False

    @classmethod
    async def list(cls, query: SandboxQuery | None = None, *,
                   _scheduler: Scheduler = TASKS) -> builtins.list[SandboxInfo]:
        """This user's live sandboxes."""
        query = query or SandboxQuery()
        found = []
        with suppress(FileNotFoundError):
            for name in sorted(os.listdir(runtime_directory())):
                with suppress(SandboxException):
                    found.append(await cls._by_id(name, _scheduler).get_info(LIST_PATIENCE))
        return [info for info in found if (query.metadata or {}).items() <= info.metadata.items()
                and info.state in (query.state or SandboxState)]

    @property
    def notices(self) -> str:
        """What cordon has said of a sandbox that this process made, such as what it refused."""
        return self._link.warden.messages() if self._link.warden else ""

    async def diff(self, request_timeout: float | None = None) -> builtins.list[Change]:
        """How the sandbox's workspace differs from the host's."""
        reply = await self._link.ask("diff", {}, request_timeout)
        return [Change(record.text("path") or "", record.text("change") or "",
                       record.text("held") == "1") for record in reply.records("path")]

    async def patch(self, request_timeout: float | None = None) -> str:
        """The same as a unified diff. Bytes that are not UTF-8 are escaped as in a file name."""
        return (await self._link.ask("diff", {"patch": 1}, request_timeout)).text("patch") or ""

    async def commit(self, release: str | Sequence[str] = (),
                     request_timeout: float | None = None) -> builtins.list[Unwritten]:
        """Writes the changes to the host. Returns those held back, unless `release` names them."""
        globs = [release] if isinstance(release, str) else [*release]
        reply = await self._link.ask("commit", {"release": globs}, request_timeout or 0)
        left = [Unwritten(record.text("path") or "", record.text("left") or "",
                          record.text("error")) for record in reply.records("path")]
        for change in left:
            if change.reason not in BENIGN_REASONS:
                raise CommitException(
                    f"{change.path!r} was not written: {change.error or change.reason}", left)
        return left

    async def run_code(self, code: str, language: str | None = None, context: Context | None = None,
                       on_stdout: Handler[OutputMessage] | None = None,
                       on_stderr: Handler[OutputMessage] | None = None,
                       on_result: Handler[Result] | None = None,
                       on_error: Handler[ExecutionError] | None = None,
                       envs: Mapping[str, str] | None = None, timeout: float | None = 300,
                       request_timeout: float | None = None) -> Execution:
        """Runs Python as a notebook runs a cell. An exception in it is returned, not raised."""
        check_language(language)
        variables(envs)
        cell = Cell(Allowance(self.commands.capture_limit), on_stdout, on_stderr, on_result,
                    on_error)
        return await self._interpreter(context or "default").run(
            {"code": code, "envs": dict(envs or {})}, cell, timeout, request_timeout)

    def _interpreter(self, context: Context | str) -> Interpreter:
        name = context if isinstance(context, str) else context.id
        if found := self._interpreters.get(name):
            return found
        raise NotFoundException(f"there is no context {name}")

    async def create_code_context(self, cwd: str | None = None, language: str | None = None,
                                  request_timeout: float | None = None) -> Context:
        """Another interpreter, which shares only the sandbox with the rest."""
        check_language(language)
        context = Context(os.urandom(8).hex(), "python", cwd)
        self._interpreters[context.id] = Interpreter(self._link, context)
        return context

    async def list_code_contexts(self) -> builtins.list[Context]:
        return [interpreter.context for interpreter in self._interpreters.copy().values()]

    async def restart_code_context(self, context: Context | str) -> None:
        await self._interpreter(context).restart()

    async def remove_code_context(self, context: Context | str) -> None:
        interpreter = self._interpreter(context)
        if interpreter.context.id != "default":
            del self._interpreters[interpreter.context.id]
        await interpreter.restart()
