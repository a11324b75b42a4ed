"""Network and mount namespaces of a test's own, where any address or name leads to its servers.

The servers run in the test's process, on sockets that are made inside. As a program, this is the
process that holds the namespaces and makes those sockets.
"""

import contextlib
import os
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

A, CNAME, MX, TXT, SRV = 1, 5, 15, 16, 33
PUBLIC, OTHER_PUBLIC, PRIVATE = "11.0.0.1", "11.0.0.2", "10.0.0.1"
AS_ROOT = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]


def wire_name(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def receive_exactly(connection, count):
    data = b""
    while len(data) < count and (more := connection.recv(count - len(data))):
        data += more
    return data


def is_granted():
    return subprocess.run(["unshare", *AS_ROOT, "--net", "--mount", "true"]).returncode == 0


class Island:
    """`zone` maps (name, type) to a list of (type, data), or to None for no reply at all."""

    def __init__(self, scratch):
        self.zone, self.queries, self._sockets = {}, [], []
        self._link, theirs = socket.socketpair()
        with theirs:
            self._holder = subprocess.Popen(
                ["unshare", *AS_ROOT, "--net", "--mount", sys.executable, __file__, scratch],
                stdin=theirs)
        self.enter = ["nsenter", f"--target={self._holder.pid}", "--net", "--mount",
                      f"--wd={scratch}", *(["--user", "--preserve-credentials"] if AS_ROOT else [])]
        names = self.bound(("127.0.0.1", 53), socket.SOCK_DGRAM)
        threading.Thread(target=self._serve_names, args=[names], daemon=True).start()
        self.serve(("127.0.0.1", 53), self._serve_name_stream)

    def close(self):
        for server in self._sockets:
            with contextlib.suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
            server.close()
        self._link.close()
        self._holder.wait()

    def new_socket(self, kind=socket.SOCK_STREAM):
        self._link.send(bytes([kind]))
        self._sockets.append(socket.socket(fileno=socket.recv_fds(self._link, 1, 1)[1][0]))
        return self._sockets[-1]

    def bound(self, address, kind=socket.SOCK_STREAM):
        server = self.new_socket(kind)
        server.bind(address)
        return server

    def serve(self, address, serve):
        """Calls `serve` with each connection, in a thread."""

        def handle(connection):
            with connection, contextlib.suppress(OSError):
                serve(connection)

        def accept():
            with contextlib.suppress(OSError):
                while True:
                    threading.Thread(target=handle, args=[server.accept()[0]], daemon=True).start()

        server = self.bound(address)
        server.listen(1024)
        threading.Thread(target=accept, daemon=True).start()

    def resolve(self, name, *addresses):
        self.zone[name, A] = [(A, socket.inet_aton(address)) for address in addresses]

    def _answer(self, query):
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels), int.from_bytes(query[at + 1:at + 3], "big")
        self.queries.append((name, kind))
        records = self.zone.get((name, kind), [])
        if records is None:
            return b""
        flags = 0x8580 if any(name == known for known, _ in self.zone) else 0x8583
        return query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0) + query[12:at + 5] + \
            b"".join(struct.pack("!HHHIH", 0xC00C, each, 1, 300, len(data)) + data
                     for each, data in records)

    def _serve_names(self, server):
        with contextlib.suppress(OSError):
            while (received := server.recvfrom(512))[0]:
                answer = self._answer(received[0])
                if len(answer) > 512:
                    answer = answer[:2] + b"\x87\x80\0\1\0\0\0\0\0\0" + received[0][12:]
                if answer:
                    server.sendto(answer, received[1])

    def _serve_name_stream(self, connection):
        while length := receive_exactly(connection, 2):
            answer = self._answer(receive_exactly(connection, int.from_bytes(length, "big")))
            connection.sendall(len(answer).to_bytes(2, "big") + answer)


def hold(scratch):
    subprocess.run(["ip", "-batch", "-"], check=True, text=True, input="link set lo up\n" + "".join(
        f"address add {address} dev lo\n" for address in (PUBLIC, OTHER_PUBLIC, PRIVATE)))
    for name, text in {"resolv.conf": "nameserver 127.0.0.1\nsearch .",
                       "hosts": "127.0.0.1 localhost"}.items():
        (scratch / name).write_text(text + "\n")
        subprocess.run(["mount", "--bind", scratch / name, f"/etc/{name}"], check=True)
    if Path("/run/nscd").exists():  # it would ask the host's resolver
        subprocess.run(["mount", "-t", "tmpfs", "none", "/run/nscd"], check=True)
    link = socket.socket(fileno=0)
    while kind := link.recv(1):
        with socket.socket(type=kind[0]) as made:
            socket.send_fds(link, [b"."], [made.fileno()])


if __name__ == "__main__":
    hold(Path(sys.argv[1]))
