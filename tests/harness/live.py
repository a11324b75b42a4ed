"""A live sandbox for a test, and the protocol spoken by hand."""

import os
import socket
import time

from harness.walls import with_programs

PATIENCE = 30


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def with_lying_sentry(cordon):
    """See tests/security/lying_sentry.c."""
    return with_programs(cordon, cordon_sentry=cordon.stage.program("tests/security/lying-sentry"))


class Box:
    """A sandbox named "box", in a runtime directory of the test's own. It ends with the test."""

    def __init__(self, cordon, *options):
        self.cordon = cordon
        self.path = cordon.scratch / "run/box"
        cordon.env["CORDON_RUNTIME_DIR"] = str(self.path.parent)
        paths = [] if cordon.fast_paths else ["--fast-paths=off"]
        self.warden = self.spawn("start", "--foreground", "--name=box", *paths, *options)
        assert self.warden.stdout.readline() == "box\n", self.warden.stderr.read()

    def spawn(self, *args, **options):
        """`cordon ARGS...` as a Popen with three pipes."""
        return self.cordon.spawn(self.cordon.argv(*args), **options)

    def exec(self, *args, flags=(), **options):
        return self.cordon.command("exec", *flags, "box", *args, **options)

    def sh(self, script, flags=(), **options):
        """The output of a script that must succeed."""
        result = self.exec("sh", "-c", script, flags=flags, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def programs(self):
        lines = self.cordon.command("ps", "box").stdout.splitlines()[1:]
        return sorted(line.split()[-1] for line in lines)

    def send(self, data, fds=()):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(PATIENCE)
        connection.connect(str(self.path))
        rest = data[socket.send_fds(connection, [data], fds):]
        if rest:
            connection.sendall(rest)
        return connection

    def ask(self, fds=(), **fields):
        """Every reply to one request, as dictionaries."""
        words = [f"{key}={value}" for key, value in {"cordon": 1, **fields}.items()]
        with self.send(os.fsencode("\0".join(words) + "\0\0"), fds) as connection:
            return replies(connection)


def replies(connection):
    received = b""
    while more := connection.recv(1 << 16):
        received += more
    *messages, rest = os.fsdecode(received).split("\0\0")
    assert rest == ""
    return [dict(field.partition("=")[::2] for field in message.split("\0"))
            for message in messages]
