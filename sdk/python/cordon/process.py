"""A process in a sandbox, and the pipes to it."""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence
from io import FileIO

from .errors import OutputLimitException, SandboxException, tolerating
from .protocol import PIPE_BYTES, Call, Fields, Link
from .waiting import READ, Mutex, Scheduler, deadline_in

Chunk = tuple[str, bytes]  # the name of a stream, and what came by it

CAPTURE_LIMIT = 128 << 20
CHUNK_OVERHEAD = 128


class Allowance:
    """Bounds the memory that a program's output takes in this process."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._taken = self._returned = 0  # each has one writer

    def take(self, size: int) -> None:
        self._taken += size + CHUNK_OVERHEAD
        if self._taken - self._returned > self.limit:
            raise OutputLimitException(f"more than {self.limit} bytes of output (capture_limit)")

    def give_back(self, size: int) -> None:
        self._returned += size + CHUNK_OVERHEAD


async def send_signal(link: Link, pid: int, signal: int, timeout: float | None) -> bool:
    """To the group that `pid` leads. False if there is none."""
    with tolerating(errno.ESRCH):
        await link.ask("signal", {"pid": -pid if pid > 1 else 0, "signal": int(signal)}, timeout)
        return True
    return False


async def discard(scheduler: Scheduler, pipe: FileIO) -> None:
    with pipe:
        while pipe.read(PIPE_BYTES) != b"":
            await scheduler.ready({pipe.fileno(): READ}, deadline_in(None))


class Process:
    def __init__(self, call: Call, pid: int) -> None:
        self.pid = pid
        self.status: int | None = None  # as wait4 gives it
        self._out_of_memory = False
        self._call = call
        self._outputs = {pipe.fileno(): key for key, pipe in call.pipes.items() if key != "stdin"}
        self._writing = Mutex(call.link.scheduler)

    @classmethod
    async def start(cls, link: Link, fields: Fields, streams: Sequence[str],
                    timeout: float | None) -> Process:
        call = Call(link, timeout)
        try:
            for key in streams:
                call.pipe(key)
            await call.send("exec", fields)
            return cls(call, (await call.receive()).number("pid"))
        except BaseException:
            call.close()
            raise

    async def read(self, deadline: float) -> list[Chunk] | None:
        """Waits for output, or for the end, which sets `status`. None past the deadline."""
        call = self._call
        if not call.reply_waits():
            watched = dict.fromkeys([call.socket.fileno(), *self._outputs], READ)
            ready = await call.link.scheduler.ready(watched, deadline)
            if call.socket.fileno() not in ready:
                return self._take(ready) if ready else None
        reply = await call.receive()
        self.status = reply.number("status") & 0xffff
        self._out_of_memory = bool(reply.text("oom_kills"))
        return self.pending() + self.pending()  # the second finds the end of each pipe

    def pending(self) -> list[Chunk]:
        """All that is in the pipes now."""
        return self._take(list(self._outputs))

    def _take(self, fds: list[int]) -> list[Chunk]:
        chunks = []
        for fd in fds:
            data = self._call.pipes[self._outputs[fd]].read(PIPE_BYTES)
            if data:
                chunks.append((self._outputs[fd], data))
            elif data is not None:
                del self._outputs[fd]
        return chunks

    def ending(self) -> tuple[int, str]:
        """The status as a shell gives it, and in words."""
        assert self.status is not None
        if os.WIFSIGNALED(self.status):
            code, words = 128 + os.WTERMSIG(self.status), f"signal {os.WTERMSIG(self.status)}"
        else:
            code, words = os.WEXITSTATUS(self.status), f"exit status {os.WEXITSTATUS(self.status)}"
        return code, words + (" (the sandbox ran out of memory)" if self._out_of_memory else "")

    async def write(self, data: bytes) -> None:
        async with self._writing.held():
            if "stdin" not in self._call.pipes:
                raise SandboxException("stdin is closed, or the command has no stdin=True")
            try:
                await self._call.feed(data)
            except BrokenPipeError:
                raise SandboxException("the command has closed its stdin") from None

    async def close_input(self) -> None:
        if "stdin" in self._call.pipes:
            async with self._writing.held():
                if pipe := self._call.pipes.pop("stdin", None):
                    pipe.close()

    async def close(self) -> None:
        """Kills the group, unless the process has ended. What that left running may write on."""
        scheduler = self._call.link.scheduler
        if self.status is not None:
            for key in self._outputs.values():
                scheduler.spawn(discard(scheduler, self._call.pipes.pop(key)))
        self._outputs.clear()
        self._call.hang_up()
        try:
            await self.close_input()  # not under a writer's feet
        finally:
            self._call.close()
