"""A web server on the host's loopback that speaks HTTP/1.1, HTTP/2 and WebSocket.

    with web_server(directory, make_certificate(directory / "api.pem", "api.test")) as server:
        cordon.run("--add-host", "api.test:127.0.0.1", "--secret", f"KEY@api.test:{server.port}",
                   "curl", ..., env={"KEY": ..., "SSL_CERT_FILE": directory / "api.pem"})
        assert server.requests[0]["headers"]["authorization"] == ...

/echo        says the Authorization header, or ?header=, in X-Echo and in the body. ?as= spells it
             otherwise, after ?before=. It is compressed as Accept-Encoding asks, or by ?force=.
             With ?pause=MS it comes a byte at a time, and in a trailer too. It heeds ?charset=
/redirect    sends the client ?to= there, with that header in the query
/store       keeps that header amid other text, and /stored gives any range of it, or ?range=
/events      sends three events, or ?text= of ?type=, and after each waits for a request for /next
/bytes       sends ?count= bytes. /written says how many it has sent in all
/digest      answers with the SHA-256 of the request's body
/stall       sends a blank and the first ?at= bytes of that header, waits, and breaks off
/cut         breaks off in mid-response
an upgrade   says the header in a ping, in a frame and in fragments, and then echoes short frames

Any other path says "ok".
"""

import contextlib
import json
import select
import socket
import subprocess
import tempfile
import time
from pathlib import Path

H2C = "h2c"  # in place of a certificate: HTTP/2 without TLS


class WebServer:
    def __init__(self, port, log):
        self.port, self._log = port, log

    @property
    def requests(self):
        """The method, path, version and headers of each so far."""
        return [json.loads(line) for line in self._log.read_text().splitlines()]

    def await_request(self):
        deadline = time.monotonic() + 60
        while not self._log.read_text().endswith("\n") and time.monotonic() < deadline:
            time.sleep(0.01)
        return self.requests[0]

    def forget(self):
        self._log.write_text("")


@contextlib.contextmanager
def web_server(directory, certificate=None):
    """Without a certificate, it speaks plain HTTP/1.1."""
    with tempfile.NamedTemporaryFile(dir=directory) as log, subprocess.Popen(
            ["node", Path(__file__).with_suffix(".js"), log.name, *filter(None, [certificate])],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield WebServer(int(process.stdout.readline()), Path(log.name))


def relay_connect(client):
    """For tcp_server: a proxy that takes any CONNECT to that port of the loopback."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (byte := client.recv(1)):
            return head
        head += byte
    port = int(head.split()[1].rpartition(b":")[2])
    with socket.create_connection(("127.0.0.1", port)) as server, contextlib.suppress(OSError):
        client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
        other = {client: server, server: client}
        while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
            other[ready].sendall(data)
    return head
