"""A terminal that records what it is sent, and answers queries only when a test says so."""

import os
import re
import select
import shlex
import signal
import subprocess
import termios
import time

from harness.driver import Cordon

PATIENCE = 30
REPLIES = {b"\x1b[6n": b"\x1b[12;34R", b"\x1b[c": b"\x1b[?62;4c",
           b"\x1b]11;?\a": b"\x1b]11;rgb:00/00/00\x1b\\"}
QUERY = re.compile(b"|".join(map(re.escape, REPLIES)))


class MockTerminal:
    """Runs a script under bash with job control. In it `cordon` is the program under test."""

    def __init__(self, cordon: Cordon, script: str) -> None:
        self.master, self.slave = os.openpty()
        self.seen = b""
        self.answered = 0
        self.modes = termios.tcgetattr(self.slave)
        command = shlex.join(cordon.argv())
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", "bash", "-m", "-c", script.replace("cordon ", command + " ")],
            stdin=self.slave, stdout=self.slave, stderr=self.slave, cwd=cordon.scratch,
            env=cordon.env)

    def close(self) -> None:
        os.close(self.master)
        os.close(self.slave)
        self.shell.send_signal(signal.SIGKILL)
        self.shell.wait()

    def type(self, keys: bytes) -> None:
        os.write(self.master, keys)

    def answer(self) -> None:
        for query in QUERY.finditer(self.seen, self.answered):
            self.answered = query.end()
            self.type(REPLIES[query[0]])

    def expect(self, text: bytes, answering: bool = True) -> None:
        deadline = time.monotonic() + PATIENCE
        while text not in self.seen:
            if answering:
                self.answer()
            ready = select.select([self.master], [], [], max(deadline - time.monotonic(), 0))[0]
            assert ready, self.seen[-2000:]
            self.seen += os.read(self.master, 1 << 16)
