"""typist.py COMMAND [PROMPT ANSWER]...: runs it on a terminal, answers, and prints what shows."""

import contextlib
import os
import pty
import re
import sys

CONTROLS = re.compile(rb"\x1b(\[[0-?]*[ -/]*[@-~]|[ -/]*[0-~])|[\x00-\x09\x0b-\x1f]")

command, *answers = sys.argv[1:]
pid, terminal = pty.fork()
if not pid:
    os.execvp("bash", ["bash", "-c", command])
shown = b""
with contextlib.suppress(OSError):  # that is how a terminal ends
    while data := os.read(terminal, 4096):
        shown += data
        if answers and CONTROLS.sub(b"", shown).endswith(answers[0].encode()):
            os.write(terminal, answers[1].encode() + b"\r")
            del answers[:2]
print(CONTROLS.sub(b"", shown).decode().lstrip("\n"), end="")
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
