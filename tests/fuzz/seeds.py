"""The inputs that each fuzz target starts from. They are the same on every run."""

import random
import re
import ssl
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from call_seeds import call_seeds
from http_seeds import http_seeds
from warden_seeds import change_sets, openings, warden_seeds

ROOT = Path(__file__).resolve().parents[2]

# Enough of a libc for the rewriter: the kinds of site that it knows, in functions with unwind data.
ASSEMBLY = """
    .globl _start
    .macro function name, body:vararg
    \\name: .cfi_startproc; .irp line, \\body; \\line; .endr; .cfi_endproc
    .endm
    function _start, "call read", "mov $60, %eax", "syscall", "hlt"
    function read, "xor %eax, %eax", "syscall", "cmp $-4096, %rax", "ja 1f", "ret", "1: ret"
    function open, "lea _start(%rip), %rdi", "mov $2, %eax", "mov %rsi, %rdx", "syscall", "ret"
    function table, "mov %rdi, %rax", "mov %rsi, %rdi", "syscall", "jmp *%rax"
    .section .note.ABI-tag, "a", @note; .long 4, 16, 1; .asciz "GNU"; .long 0, 3, 2, 0
    .data; .quad read; .bss; .zero 9000
"""


def link(*flags: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "program"
        command = ["gcc", "-nostdlib", "-s", "-x", "assembler", "-", "-o", str(output), *flags]
        subprocess.run(command, input=ASSEMBLY, text=True, check=True)
        return output.read_bytes()


def make_pack(pack: Path) -> None:
    """A layer, as abi/stored/pack.h lays one out, that adds a file and hides another."""
    strings = b"\0hidden\0packed\0"
    version = re.findall(r"PACK_VERSION (\d+)", (ROOT / "abi/stored/pack.h").read_text())[0]
    index = struct.pack("<8s4IQ", b"cordon-p", int(version), 2, 2, len(strings), 4)
    index += struct.pack("<4I2Q4I", 0o40755, 0, 0, 2, 0, 0, 0, 0, 0, 2)
    index += struct.pack("<4I2Q4I", 0o100644, 0, 0, 1, 4, 0, 0, 0, 0, 0)
    index += struct.pack("<IiIi", 1, -1, 8, 1)
    pack.mkdir(exist_ok=True)
    (pack / "index").write_bytes(index + strings)
    (pack / "1").write_text("text")


def make_root(root: Path) -> None:
    """The host tree that the fake sandbox is given."""
    (root / "d/e").mkdir(parents=True, exist_ok=True)
    for name, content in {"program": link("-static"), "script": b"#!/program x\n"}.items():
        (root / name).write_bytes(content)
        (root / name).chmod(0o755)
    make_pack(root / "pack")
    (root / "etc").mkdir(exist_ok=True)
    (root / "etc/passwd").write_text("user:x:7:8::/home:/program\n")
    (root / "etc/group").write_text("users:x:9:other,user\n")
    for name in ("a", "hidden", "d/a", "d/e/a"):
        (root / name).write_text("host file\n" * 1000)
    if not (root / "l").is_symlink():
        (root / "l").symlink_to("d/e")


def elf_seeds() -> Iterator[bytes]:
    yield link("-static")
    yield link("-static-pie")
    yield link("-pie", "-Wl,--dynamic-linker=/program")
    yield link("-shared", "-Wl,-soname,libc.so.6,-Bsymbolic")


def loader_seeds() -> Iterator[bytes]:
    yield from elf_seeds()
    yield b"#!/script an argument \n"
    yield b"#! /input\n"


def dns_seeds() -> Iterator[bytes]:
    for name, kind in [("www.example.test", 1), ("4.2.0.192.in-addr.arpa", 12), ("", 255)]:
        labels = b"".join(bytes([len(part)]) + part.encode() for part in name.split(".") if part)
        yield struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, kind, 1)


def records_seeds() -> Iterator[bytes]:
    answers = [(5, b"\1a\xc0\x0c"), (15, b"\0\5\4mail\xc0\x0c"), (16, b"\2hi\0"),
               (33, bytes(6) + b"\2db\0")]
    for records in answers, answers[1:2] * 3, [(16, (b"\xff" + bytes(255)) * 64)] * 2:
        yield struct.pack(">6H", 7, 0x8180, 1, len(records), 0, 0) + b"\3far\4test\0\0\x0f\0\1" + \
            b"".join(struct.pack(">HHHIH", 0xC00C, kind, 1, 300, len(data)) + data
                     for kind, data in records)


def names_seeds() -> Iterator[bytes]:
    return (b"\0\x30" + opening for opening in openings())


def proxy_seeds() -> Iterator[bytes]:
    yield b"\7POST /a HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n"
    yield b"\77PUT / HTTP/1.0\r\nContent-Length: 1\r\nX:\r\n\r\nxGET / HTTP/1.1\r\n\r\n"
    yield b"\3HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close\r\n\r\nbody"
    yield b"\77HTTP/1.1 403 No\r\nContent-Type: text/html\r\nX-Squid-Error: x\r\n\r\nbody"
    yield b"\0\5\2\1\0\5\0\0\3\1a\0\0"


def ssh_seeds() -> Iterator[bytes]:
    def strings(*parts: bytes) -> bytes:
        return b"".join(struct.pack(">I", len(part)) + part for part in parts)

    key = strings(b"ssh-rsa-cert-v01@openssh.com", b"nonce", b"e", b"n")
    bind = b"\x1b" + strings(b"session-bind@openssh.com", key, b"id", b"signature") + b"\0"
    login = strings(b"id") + b"\x32" + strings(b"me", b"ssh-connection")
    for data in (b"SSHSIG" + strings(b"git", b"", b"sha512", b"hash"),
                 login + strings(b"publickey") + b"\1" + strings(b"rsa", key),
                 login + strings(b"publickey-hostbound-v00@openssh.com") + b"\1" +
                 strings(b"rsa", key, key)):
        yield strings(bind, b"\x0d" + strings(key, data) + bytes(4))
    yield strings(b"\x0b")


def certificates_seeds() -> Iterator[bytes]:
    def der(tag: int, *parts: bytes) -> bytes:
        return bytes([tag, sum(map(len, parts))]) + b"".join(parts)

    name = der(0x30, der(0x31, der(0x30, der(6, b"U\4\3"), der(0x0c, b" A  Name"))))
    certificate = der(0x30, der(0x30, der(0xa0, der(2, b"\2")), der(2, b"\1"), der(0x30), name,
                                der(0x30), name))
    yield certificate
    yield ssl.DER_cert_to_PEM_cert(certificate).encode() * 2
    yield b"\xfe\xed\xfe\xed\0\5X.509" + struct.pack(">I", len(certificate)) + certificate
    yield b"head" + der(6, bytes.fromhex("2a864886f70d01091601")) + der(0xa0, der(4, certificate))


def changes_seeds() -> Iterator[bytes]:
    yield from change_sets()


def locks_seeds() -> Iterator[bytes]:
    def request(action: int, holder: int, kind: int, start: int, length: int, path: bytes) -> bytes:
        payload = struct.pack("<IIQqqq", action, holder, 0, kind, start, length) + path + b"\0"
        return bytes([len(payload)]) + payload

    for path in b"file", b"folder", b"folder/file", b"", b"link/decoy", b"../outside/decoy":
        yield b"".join(request(action, action % 2, 1, 0, 0, path) for action in range(9))
    yield b"".join(request(0, 0, i % 3, i * 7 % 20, i % 5, b"file") for i in range(30))


def syscalls_seeds() -> Iterator[bytes]:
    return call_seeds(ROOT, random.Random(1))


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "syscalls": syscalls_seeds,
    "loader": loader_seeds,
    "rewriter": elf_seeds,
    "changes": changes_seeds,
    "certificates": certificates_seeds,
    "locks": locks_seeds,
    "dns": dns_seeds,
    "http": http_seeds,
    "names": names_seeds,
    "proxy": proxy_seeds,
    "records": records_seeds,
    "ssh": ssh_seeds,
    "warden": warden_seeds,
}
