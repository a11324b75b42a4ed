"""`sandbox.files`. A relative path starts in the sandbox's working directory."""

from __future__ import annotations

import builtins
import errno
import posixpath
import stat
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing, suppress
from datetime import datetime, timezone
from typing import IO, Literal, overload

from .accounts import account
from .errors import (FileNotFoundException, InvalidArgumentException, OutputLimitException,
                     SandboxException, tolerating)
from .protocol import Call, Fields, Link, Reply
from .results import EntryInfo, FileType, WriteEntry, WriteInfo
from .waiting import READ

Data = str | bytes | bytearray | IO[str] | IO[bytes]

BLOCK_BYTES = 1 << 20
WHOLE_FILE_MAX = 2 << 30


def describe(record: Reply, directory: str | None = None) -> EntryInfo:
    """The record of a listing holds a bare name; any other, a whole path."""
    path, mode = record.text("name") or "", record.number("mode") & 0o177777
    if directory is not None:
        if path in ("", ".", "..") or "/" in path:
            raise SandboxException(f"the sandbox lists a file named {path!r}")
        path = posixpath.join(directory, path)
    kind = FileType.DIR if stat.S_ISDIR(mode) else FileType.FILE
    modified = datetime.fromtimestamp(record.number("mtime_ns") / 1e9, timezone.utc)
    return EntryInfo(posixpath.basename(path), kind, path, record.number("size"),
                     stat.S_IMODE(mode), stat.filemode(mode), str(record.number("uid")),
                     str(record.number("gid")), modified, record.text("target"))


def blocks_of(data: bytes | bytearray | IO[str] | IO[bytes]) -> Iterator[bytes | bytearray]:
    if isinstance(data, (bytes, bytearray)):
        yield data
    else:
        while block := data.read(BLOCK_BYTES):
            yield block.encode() if isinstance(block, str) else block


class AsyncFilesystem:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def _ask(self, op: str, path: str, user: str | None, timeout: float | None,
                   **more: str | int) -> Reply:
        user = await account(self._link, user, timeout)
        return await self._link.ask(op, {"path": path, "user": user, **more}, timeout)

    @overload
    async def read(self, path: str, format: Literal["text"] = "text", user: str | None = None,
                   request_timeout: float | None = None) -> str: ...

    @overload
    async def read(self, path: str, format: Literal["bytes"], user: str | None = None,
                   request_timeout: float | None = None) -> bytearray: ...

    @overload
    async def read(self, path: str, format: Literal["stream"], user: str | None = None,
                   request_timeout: float | None = None) -> AsyncGenerator[bytes, None]: ...

    async def read(self, path: str, format: str = "text", user: str | None = None,
                   request_timeout: float | None = None,
                   ) -> str | bytearray | AsyncGenerator[bytes, None]:
        """A regular file, as UTF-8 text, as bytes, or block by block."""
        if format not in ("text", "bytes", "stream"):
            raise InvalidArgumentException("format must be text, bytes or stream")
        limit = float("inf") if format == "stream" else WHOLE_FILE_MAX
        user = await account(self._link, user, request_timeout)
        blocks = self._blocks({"path": path, "user": user}, limit, request_timeout)
        await anext(blocks)
        if format == "stream":
            return blocks
        whole = bytearray()
        async with aclosing(blocks):
            async for block in blocks:
                whole += block
        return whole if format == "bytes" else whole.decode(errors="replace")

    async def _blocks(self, fields: Fields, limit: float,
                      timeout: float | None) -> AsyncGenerator[bytes, None]:
        """The first is empty, and says that the file is open."""
        too_large = OutputLimitException(f'{fields["path"]} is over 2 GiB; use format="stream"')
        with Call(self._link, timeout) as call:
            pipe = call.pipe("stdout", BLOCK_BYTES)
            await call.send("read", fields)
            if (await call.receive()).number("size") > limit:
                raise too_large
            yield b""
            while (block := pipe.read(BLOCK_BYTES)) != b"":
                if block:
                    if (limit := limit - len(block)) < 0:
                        raise too_large
                    yield block
                await call.wait(pipe.fileno(), READ)
            await call.receive()

    async def write(self, path: str, data: Data, user: str | None = None,
                    request_timeout: float | None = None) -> WriteInfo:
        """Makes or replaces a file, and makes the directories that lead to it."""
        if isinstance(data, str):
            data = data.encode()  # before the old file is lost
        if not isinstance(data, (bytes, bytearray)) and not hasattr(data, "read"):
            raise InvalidArgumentException("data must be text, bytes or an open file")
        user = await account(self._link, user, request_timeout)
        with Call(self._link, request_timeout) as call:
            pipe = call.pipe("stdin", BLOCK_BYTES)
            await call.send("write", {"path": path, "user": user, "parents": 1})
            entry = describe(await call.receive())
            with suppress(BrokenPipeError), pipe:  # the reply will say why
                for block in blocks_of(data):
                    await call.feed(block)
            await call.receive()
        return WriteInfo(entry.name, entry.type, entry.path)

    async def write_files(self, files: Iterable[WriteEntry], user: str | None = None,
                          request_timeout: float | None = None) -> builtins.list[WriteInfo]:
        return [await self.write(file["path"], file["data"], user, request_timeout)
                for file in files]

    async def _children(self, path: str, user: str | None,
                        timeout: float | None) -> builtins.list[EntryInfo]:
        listing = await self._ask("list", path, user, timeout)
        return [describe(record, path) for record in listing.records("name")]

    async def list(self, path: str, depth: int | None = 1, user: str | None = None,
                   request_timeout: float | None = None) -> builtins.list[EntryInfo]:
        """What is in a directory, `depth` levels down, sorted by path."""
        if depth is not None and depth < 1:
            raise InvalidArgumentException("depth must be at least 1")
        top = describe(await self._ask("stat", path, user, request_timeout, follow=1))
        found, pending = [], [(top.path, depth or 1)]
        while pending:
            directory, levels = pending.pop()
            for entry in await self._children(directory, user, request_timeout):
                found.append(entry)
                if entry.type is FileType.DIR and levels > 1:
                    pending.append((entry.path, levels - 1))
        return sorted(found, key=lambda entry: entry.path.split("/"))

    async def get_info(self, path: str, user: str | None = None,
                       request_timeout: float | None = None) -> EntryInfo:
        """Describes a symbolic link itself, not what it leads to."""
        return describe(await self._ask("stat", path, user, request_timeout))

    async def exists(self, path: str, user: str | None = None,
                     request_timeout: float | None = None) -> bool:
        with tolerating(errno.ENOENT, errno.ENOTDIR):
            await self.get_info(path, user, request_timeout)
            return True
        return False

    async def make_dir(self, path: str, user: str | None = None,
                       request_timeout: float | None = None) -> bool:
        """With its parents. False if it was there."""
        try:
            await self._ask("mkdir", path, user, request_timeout, parents=1)
        except SandboxException as failure:
            if failure.errno != errno.EEXIST:
                raise
            there = describe(await self._ask("stat", path, user, request_timeout, follow=1))
            if there.type is not FileType.DIR:
                raise
            return False
        return True

    async def rename(self, old_path: str, new_path: str, user: str | None = None,
                     request_timeout: float | None = None) -> EntryInfo:
        await self._ask("rename", old_path, user, request_timeout, target=new_path)
        return await self.get_info(new_path, user, request_timeout)

    async def remove(self, path: str, user: str | None = None,
                     request_timeout: float | None = None) -> None:
        """A file or a whole tree. One that is missing is no error."""
        with suppress(FileNotFoundException):
            top = await self.get_info(path, user, request_timeout)
            if top.type is FileType.DIR:
                for entry in reversed(await self.list(path, 4096, user, request_timeout)):
                    with suppress(FileNotFoundException):
                        await self._ask("remove", entry.path, user, request_timeout)
            await self._ask("remove", path, user, request_timeout)
