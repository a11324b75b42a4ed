"""A client of the protocol in docs/live.md. Replies are well formed, but may be hostile."""

from __future__ import annotations

import errno
import fcntl
import os
import socket
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from io import FileIO

from .errors import (FileNotFoundException, InvalidArgumentException, NotEnoughSpaceException,
                     SandboxException, SandboxNotFoundException, TimeoutException)
from .waiting import READ, WRITE, Scheduler, deadline_in
from .warden import Warden, spell

Value = str | int | os.PathLike[str]
Fields = Mapping[str, Value | list[str] | None]  # a list repeats its key; None leaves it out

VERSION = 1
REQUEST_MAX = 2 << 20
REQUEST_TIMEOUT = 60.0
PIPE_BYTES = 64 << 10
SOCKET_PATH_MAX = 107
STATUS_TIME_LIMIT = 124
EXCEPTIONS = {
    errno.ENOENT: FileNotFoundException,
    errno.EINVAL: InvalidArgumentException,
    errno.EISDIR: InvalidArgumentException,
    errno.ENOTDIR: InvalidArgumentException,
    errno.ENOSPC: NotEnoughSpaceException,
    errno.EDQUOT: NotEnoughSpaceException,
}


def runtime_directory() -> str:
    if chosen := os.environ.get("CORDON_RUNTIME_DIR"):
        return chosen
    base = os.environ.get("XDG_RUNTIME_DIR")
    return f"{base}/cordon" if base else f"/tmp/cordon-{os.geteuid()}"


def encode(op: str, fields: Fields) -> bytes:
    words = [f"cordon={VERSION}", f"op={op}"]
    for key, given in fields.items():
        if given is not None:
            for value in given if isinstance(given, list) else (given,):
                words.append(f"{key}={spell(value)}")
    message = os.fsencode("\0".join(words))
    if message.count(0) >= len(words):
        raise InvalidArgumentException("a path, argument or variable cannot hold a NUL")
    if len(message) + 2 > REQUEST_MAX:
        raise InvalidArgumentException("a request may hold 2 MiB at most")
    return message + b"\0\0"


class Reply:
    def __init__(self, fields: list[str]) -> None:
        self._fields = fields

    def values(self, key: str) -> list[str]:
        prefix = key + "="
        return [field[len(prefix):] for field in self._fields if field.startswith(prefix)]

    def text(self, key: str) -> str | None:
        return next(iter(self.values(key)), None)

    def number(self, key: str) -> int:
        text = self.text(key) or ""
        if not (text.isascii() and text.isdigit() and len(text) < 20):
            raise SandboxException(f"the sandbox's reply has no valid {key}")
        return int(text)

    def records(self, key: str) -> Iterator[Reply]:
        """Each runs from a field with this key up to the next."""
        starts = [at for at, field in enumerate(self._fields) if field.startswith(key + "=")]
        for start, end in zip(starts, [*starts[1:], len(self._fields)]):
            yield Reply(self._fields[start:end])


def connect(connection: socket.socket, path: str) -> None:
    if len(os.fsencode(path)) <= SOCKET_PATH_MAX:
        return connection.connect(path)
    handle = os.open(path, os.O_PATH)
    try:
        connection.connect(f"/proc/self/fd/{handle}")
    finally:
        os.close(handle)


class Link:
    """The way to one sandbox. `warden` is set if this process started it."""

    def __init__(self, sandbox_id: str, scheduler: Scheduler) -> None:
        self.sandbox_id = sandbox_id
        self.scheduler = scheduler
        self.warden: Warden | None = None
        self.request_timeout = REQUEST_TIMEOUT
        self.made_home = False  # E2B's, since nothing said where commands start
        self._path = os.path.join("" if "/" in sandbox_id else runtime_directory(), sandbox_id)

    def has_ended(self) -> bool:
        """False if that is not known."""
        return self.warden is not None and self.warden.has_exited()

    def connect(self) -> socket.socket:
        if self.has_ended():  # another may have taken its name
            raise self.gone()
        connection = socket.socket(socket.AF_UNIX)
        try:
            connect(connection, self._path)
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("iII", peer)[1] != os.geteuid():
                raise PermissionError("it is another user's")
        except OSError as error:
            connection.close()
            if isinstance(error, (FileNotFoundError, ConnectionRefusedError)):
                raise self.gone() from None
            raise SandboxException(f"cannot reach {self._path}: {error}") from None
        return connection

    def gone(self, why: str | None = None) -> SandboxNotFoundException:
        if self.warden and not why:
            why = self.warden.last_words()
        failure = SandboxNotFoundException(
            f"the sandbox {self.sandbox_id} is not running" + (f": {why}" if why else ""))
        failure.errno = errno.ESHUTDOWN
        return failure

    async def ask(self, op: str, fields: Fields, timeout: float | None) -> Reply:
        with Call(self, timeout) as call:
            await call.send(op, fields)
            return await call.receive()


class Call:
    """One request, its pipes and its replies. Closing it cancels a request that is not over."""

    def __init__(self, link: Link, timeout: float | None) -> None:
        self.link = link
        self.timeout = link.request_timeout if timeout is None else timeout
        self.socket = link.connect()
        self.pipes: dict[str, FileIO] = {}  # our ends, by the field that names the other
        self._far_ends: list[int] = []
        self._received = bytearray()
        self._subject: object = None

    def __enter__(self) -> Call:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def hang_up(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()  # a fork of ours may have a copy of the socket
        self.socket.close()
        self._close_far_ends()
        for pipe in self.pipes.values():
            pipe.close()

    def _close_far_ends(self) -> None:
        while self._far_ends:
            os.close(self._far_ends.pop())

    def pipe(self, key: str, capacity: int = PIPE_BYTES) -> FileIO:
        """Adds a pipe to the request. We write to the one named stdin, and read the others."""
        reader, writer = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
        self._far_ends.append(reader if key == "stdin" else writer)
        self.pipes[key] = FileIO(writer, "w") if key == "stdin" else FileIO(reader)
        if capacity > PIPE_BYTES:
            with suppress(PermissionError):  # past the user's quota, it is only slower
                fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, capacity)
        return self.pipes[key]

    async def wait(self, fd: int, events: int) -> None:
        if not await self.link.scheduler.ready({fd: events}, deadline_in(self.timeout)):
            raise TimeoutException(f"the sandbox did not respond in {self.timeout:g} s "
                                   "(request_timeout)")

    async def send(self, op: str, fields: Fields) -> None:
        argv = fields.get("arg")
        self._subject = argv[0] if argv and isinstance(argv, list) else fields.get("path") or op
        rest = encode(op, {**fields, **{key: at for at, key in enumerate(self.pipes)}})
        while rest:
            try:
                sent = self.socket.sendmsg([rest], rights(self._far_ends),
                                           socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
            except BlockingIOError:
                await self.wait(self.socket.fileno(), WRITE)
            except ConnectionError:
                raise self.link.gone() from None
            else:
                rest = rest[sent:]
                self._close_far_ends()

    def reply_waits(self) -> bool:
        """A reply has been read ahead, so the socket will not show it."""
        return b"\0\0" in self._received

    async def receive(self) -> Reply:
        """The next reply. Raises the failure that it holds, if any."""
        searched = 0
        while (end := self._received.find(b"\0\0", searched)) < 0:
            searched = max(len(self._received) - 1, 0)
            await self.wait(self.socket.fileno(), READ)
            more = b""
            with suppress(ConnectionError):
                more = self.socket.recv(PIPE_BYTES)
            if not more:
                raise self.link.gone()
            self._received += more
        reply = Reply(os.fsdecode(bytes(self._received[:end])).split("\0"))
        del self._received[:end + 2]
        if reply.values("errno"):
            raise self._failure(reply)
        return reply

    def _failure(self, reply: Reply) -> SandboxException:
        number, message = min(reply.number("errno"), 4095), reply.text("message")
        failure: SandboxException
        if number != errno.ESHUTDOWN:
            kind = EXCEPTIONS.get(number, SandboxException)
            failure = kind(message or f"{self._subject}: {os.strerror(number)}")
        elif reply.text("exit") == str(STATUS_TIME_LIMIT):
            failure = TimeoutException(*self.link.gone(message).args)
        else:
            failure = self.link.gone(message)
        failure.errno = number
        return failure

    async def feed(self, data: bytes | bytearray) -> None:
        """Writes all of it to the stdin pipe. BrokenPipeError if that has no reader."""
        pipe, rest = self.pipes["stdin"], memoryview(data)
        while rest := rest[pipe.write(rest) or 0:]:
            await self.wait(pipe.fileno(), WRITE)


def rights(fds: Sequence[int]) -> list[tuple[int, int, bytes]]:
    packed = struct.pack(f"{len(fds)}i", *fds)
    return [(socket.SOL_SOCKET, socket.SCM_RIGHTS, packed)] if fds else []


def variables(envs: Mapping[str, str] | None) -> list[str]:
    for name in envs or ():
        if not name or "=" in name:
            raise InvalidArgumentException(f"{name!r} is not a variable's name")
    return [f"{name}={value}" for name, value in (envs or {}).items()]
