"""Inputs in the language of warden.c: what a sentry would say, for the fuzzer to distort."""

import re
import socket
import stat
import struct
from collections.abc import Iterator
from pathlib import Path

PROTOCOL = Path(__file__).resolve().parents[2] / "abi/warden/link.h"
REQUESTS = re.findall(r"^    REQUEST_(\w+),", PROTOCOL.read_text(), re.M)
DEEDS = "write close client answer time stop".split()
BOOTING = [bytes([number]) for number in range(9)]
BOOTED = struct.pack("<BBH", REQUESTS.index("RUNNING"), 0, 0)
SETTINGS = [setting + BOOTED for setting in BOOTING]
NETWORK, MADE_TERMINAL, APPROVER, PROMPT, LIVE, CONTAINER, COMMIT, IN_STEP, LIVE_SHARE = SETTINGS
LOOKUP, CONNECT, OPENING, DATAGRAMS, CLOSE, BIND, LISTEN, UNBIND = range(8)
MEMFD, SPEAK, LEAVE, DECOY = 1, 2, 4, 8
END, GONE, PUT, PATCH, LINK, LOST, WAS, ORIGIN = range(8)
KEEPS_ALL = 7 << 16  # a file's data, time and owner


def counted(width: int, content: bytes) -> bytes:
    return len(content).to_bytes(width, "big") + content


def openings() -> Iterator[bytes]:
    name = b"\0\0" + counted(2, counted(2, b"\0" + counted(2, b"allowed.test")))
    extensions = counted(2, b"\0\x17\0\0" + name)
    body = b"\3\3" + bytes(32) + b"\0" + counted(2, b"\x13\1") + b"\1\0" + extensions
    hello = b"\1" + counted(3, body)
    yield b"\x16\3\1" + counted(2, hello)
    yield b"\x16\3\1" + counted(2, hello[:40]) + b"\x16\3\1" + counted(2, hello[40:])
    yield b"GET / HTTP/1.1\r\nAccept: */*\r\nHost: allowed.test:443\r\n\r\n"
    yield b"\r\nPOST http://u@a.sub.test/x HTTP/1.0\nhost:\t[::1]:80\n\nbody"
    yield b"CONNECT 192.0.2.1:443 HTTP/1.1\r\n\r\n"
    yield b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
    yield b"SSH-2.0-client\r\n"


def packet(kind: str, payload: bytes = b"", flags: int = 0) -> bytes:
    number = 0xF0 + DEEDS.index(kind) if kind in DEEDS else REQUESTS.index(kind)
    return struct.pack("<BBH", number, flags, len(payload)) + payload


def net(operation: int, name: bytes, port: int, more: bytes = b"", flags: int = 0) -> bytes:
    ip = socket.inet_pton(socket.AF_INET6, "::ffff:192.0.2.1")
    request = struct.pack("<IIQ16sH2x256sI", operation, 0, 2, ip, port, name, flags)
    return packet("NET", request + more, SPEAK)


def oversee(operation: int, text: bytes = b"", number: int = 1, rule: int = 0) -> bytes:
    return packet("OVERSIGHT", struct.pack("<IiQII", operation, 2, number, 0, rule) + text)


def terminal(operation: int) -> bytes:
    return packet("TERMINAL", struct.pack("<II44x", operation, 100))


def with_terminal(setting: bytes) -> bytes:
    return setting.removesuffix(BOOTED) + terminal(0) + BOOTED


def network_seeds() -> Iterator[bytes]:
    talk = packet("write", bytes(24) + b"datagram") + packet("time", b"\1", SPEAK)
    talk += packet("close", b"", LEAVE)
    for setting in NETWORK, MADE_TERMINAL, APPROVER:
        for opening in openings():
            halves = net(OPENING, b"", 0, opening[:9]) + net(OPENING, b"", 0, opening[9:])
            yield setting + net(CONNECT, b"allowed.test", 443) + halves + talk + net(CLOSE, b"", 0)
        for name, port in [(b"", 53), (b"a.sub.test", 443), (b"bad.sub.test", 443), (b"x.test", 1)]:
            steps = b"".join(net(operation, name, port) for operation in range(CLOSE))
            yield setting + steps + packet("answer", b"\2") + talk + net(CLOSE, b"", 0)
    yield NETWORK + packet("client", b"hello") + talk
    for flags in range(4):
        steps = b"".join(net(operation, b"", 80, flags=flags)
                         for operation in (BIND, LISTEN, CONNECT))
        yield CONTAINER + steps + packet("write", bytes(40)) + talk + net(UNBIND, b"", 0)


def oversight_seeds() -> Iterator[bytes]:
    for words in b"git\0push\0\x1b[2J\0", b"rm\0-r\0", b"sh\0-c\0\xff'\0":
        command = b"/bin/" + words.split(b"\0")[0] + b"\0./program\0/home\0" + words
        judge = oversee(0, command[:9]) + oversee(1, command[9:], rule=int(b"rm" not in words))
        answer = oversee(3) + packet("time", b"\5") + packet("answer", b"a\n") + packet("time")
        rest = b"".join(oversee(operation, command) for operation in (4, 6, 7))
        rest += b"".join(oversee(operation) for operation in (5, 8, 2))
        yield LIVE + client(b"attend") + judge + client(b"answer\0id=1\0answer=once") + rest
        for setting in APPROVER, PROMPT:
            yield with_terminal(setting) + judge + answer + judge + packet("stop", b"\2") + rest
    for setting in MADE_TERMINAL, PROMPT:
        steps = b"".join(terminal(operation) for operation in (3, 1, 2))
        steps += packet("answer", b"line\n") + terminal(3) + terminal(4) + packet("stop", b"\x1c")
        yield with_terminal(setting) + steps


def client(op: bytes) -> bytes:
    """The sentry says that it has booted, and a client asks."""
    return packet("LIVE", b"\1") + packet("client", b"cordon=1\0op=" + op + b"\0\0")


def live_seeds() -> Iterator[bytes]:
    for op in b"exec", b"info", b"pause", b"unpause", b"timeout\0ms=5", b"wait", b"stop":
        pieces = [packet("LIVE", piece, 1 << 5) for piece in (b"\0pid", b"\2=2\0", b"\1status=0\0")]
        yield LIVE + client(op) + b"".join(pieces) + packet("time", b"\x7f", LEAVE)


def record(kind: int, path: bytes, mode: int, data: bytes = b"", base: int = 0) -> bytes:
    head = struct.pack("<6I3Q", kind, len(path) + 1, mode, 0, 0, 0, 9, len(data), base)
    head += struct.pack("<4q", -(kind == PATCH), -1, 0, base - 1 if kind == PATCH else 0)
    piece = struct.pack("<2Q", 0, len(data)) + data if data else b""
    return head + path + b"\0" + (b"" if kind in (END, GONE, LINK, LOST) else piece + bytes(16))


def move(source: bytes, path: bytes, mode: int, data: bytes = b"") -> bytes:
    put = record(PUT + (KEEPS_ALL if stat.S_ISREG(mode) and not data else 0), path, mode, data)
    return record(GONE, source, mode, base=2) + put + record(ORIGIN, path, 0, source + b"\0")


def change_records() -> Iterator[bytes]:
    file, folder, link = 0o100755, 0o40755, 0o120777
    for path in b"new", b".git/config", b".env", b"link/decoy", b"../outside/decoy":
        yield record(PUT, path, file, b"text\n") + record(LINK, b"twin", file)
    yield record(PUT, b"a", folder) + record(PUT, b"a/b", file, b"[core]\n")
    yield record(PUT, b"a", link, b"../outside") + record(PUT, b"a/decoy", file, b"text\n")
    yield record(LOST, b"lost", 0, b"error")
    for base in 1, 2:
        yield record(GONE, b"file", file, base=base) + record(PUT, b"file", file, b"text\n")
        yield record(GONE, b"link", link, base=base) + record(PUT, b"link", folder)
        yield record(GONE, b"file", file, base=base) + record(PATCH, b"file", file, b"H", base)
    edit = record(GONE, b"file", file, base=1) + record(PUT, b"file", file, b"text\n")
    yield edit + record(WAS, b"file", 0, b"host\n")
    for source in b"file", b".env", b"link/decoy":
        yield move(source, b"new", file)
        yield move(source, b"new", file) + record(LOST, source, 0, b"error")
        yield move(source, b".git/logs/HEAD", file)
    yield move(b"file", b"link", file, b"text\n") + move(b"link", b"file", link, b"new")
    yield move(b"folder", b"a", folder) + move(b"folder/file", b"a/file", file)
    yield move(b"file", b"folder/file", file) + move(b"folder/file", b"file", file)


def change_sets() -> Iterator[bytes]:
    return (b"cordon changes\n\2" + some + record(END, b"", 0) for some in change_records())


def changes_seeds() -> Iterator[bytes]:
    def step(number: int, more: bytes = b"") -> bytes:
        return packet("CHANGES", struct.pack("<II", number, 0) + more)

    for whole in change_sets():
        send = packet("write", whole) + packet("close")
        yield COMMIT + step(2) + send + step(3)
        yield IN_STEP + step(1) + send + step(3) + step(4, b"/link/decoy\0") + step(4)
        for op in b"commit", b"diff\0patch=1":
            yield LIVE_SHARE + client(op) + step(0) + send + step(3) + step(5)


def spill_seeds() -> Iterator[bytes]:
    opening = NETWORK + packet("SPILL", bytes(4)) * 2
    for file, offset, size in [(0, 0, 4096), (1, 1 << 40, 1), (0, 0, 1 << 40), (0, 0, 0),
                               (2, 0, 4096), (0, 1 << 63, 1 << 63)]:
        reserve = packet("SPILL", struct.pack("<IIQQ", 1, file, offset, size))
        yield opening + reserve + packet("write", b"bytes") + packet("time", b"\5") + reserve


def warden_seeds() -> Iterator[bytes]:
    guest = struct.pack("<i", 0x1000001)
    payloads = [b"", guest, guest + bytes(8), bytes(8), bytes(16) + guest * 2, bytes(40)]
    # A bad request is the last that is served, so each has a seed of its own.
    for kind in REQUESTS:
        for payload, flags in [*((each, 0) for each in payloads), (b"", MEMFD), (b"", DECOY)]:
            yield MADE_TERMINAL + packet(kind, payload, flags)
        yield BOOTING[0] + packet(kind)
        yield COMMIT + packet("ENDING") + packet(kind)
    killed = guest * 2 + bytes(4) + b"n" * 16
    for step, rest in enumerate([guest * 2, killed, b"", b""]):  # of abi/warden/oom.h
        yield NETWORK + packet("OOM", struct.pack("<I", step) + rest)
    for flags in MEMFD, DECOY, MEMFD | DECOY:  # the steps of abi/warden/watch.h
        yield NETWORK + b"".join(packet("WATCH", struct.pack("<Ii", step, 1), flags * (step == 1))
                                 for step in (1, 2, 0, 1, 1, 2, 2, 1, 0))
    yield COMMIT + packet("COMMITTED") * 2 + packet("HIDDEN", b"/share/file") * 2
    yield from network_seeds()
    yield from oversight_seeds()
    yield from live_seeds()
    yield from spill_seeds()
    yield from changes_seeds()
