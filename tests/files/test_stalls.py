"""A call that waits for the warden or a helper holds up no other process in the sandbox."""

import os
import pty
import select
import signal
import subprocess
import tarfile

import pytest

from harness.driver import TIMEOUT
from harness.walls import children, read_proc
from test_changes import GIT, own_state, workspace  # noqa: F401

# Once the test has stopped somebody, a child makes the call, and its parent goes on making others.
GUEST = """import os, sys, termios
def meanwhile(): pass
exec(sys.argv[1])
entered, entering = os.pipe()
child = os.fork()
if not child:
    os.write(2, b"ready\\n")
    os.read(0, 1)
    os.write(entering, b"x")
    exec(sys.argv[2])
    os._exit(0)
os.read(entered, 1)
for _ in range(3000):
    os.sched_yield()
    assert os.waitpid(child, os.WNOHANG) == (0, 0)
meanwhile()
os.write(2, b"alive\\n")
sys.exit(os.wait()[1] != 0)"""


def stall(cordon, options, before, call, helper=None, meanwhile=lambda: None, **streams):
    """What the guest printed. It is the warden that is stopped, unless a helper is named."""
    run = cordon.start(*options, "/usr/bin/python3", "-ISc", GUEST, "os.read(0, 1)\n" + before,
                       call, **streams)
    os.write(run.stdin.fileno(), b"x")
    assert run.stderr.readline() == "ready\n"
    meanwhile()
    (stopped,) = [run.pid] if not helper else [
        pid for pid in children(run.pid) if read_proc(f"/proc/{pid}/cmdline").startswith(helper)]
    os.kill(stopped, signal.SIGSTOP)
    try:
        os.write(run.stdin.fileno(), b"x")
        assert select.select([run.stderr], [], [], TIMEOUT)[0]
        assert run.stderr.readline() == "alive\n"
    finally:
        os.kill(stopped, signal.SIGCONT)
    printed, said = run.communicate(timeout=TIMEOUT)
    assert run.returncode == 0, said
    return printed


def test_the_first_write_to_a_pipe(cordon_once):
    assert stall(cordon_once, [], "", "os.write(1, b'first')") == "first"


@pytest.mark.parametrize("call", ["termios.tcsetattr(1, termios.TCSANOW, termios.tcgetattr(1))",
                                  "termios.tcflush(1, termios.TCIFLUSH)",
                                  "assert os.read(1, 9) == b'typed\\n'"])
def test_a_request_to_the_terminal(cordon_once, call):
    master, slave = pty.openpty()
    with open(master, "wb", 0) as keyboard, open(slave, "rb", 0):
        keyboard.write(b"typed\n")
        stall(cordon_once, [], "", call, stdout=slave)


@pytest.mark.parametrize("call", [
    "assert open('/v/a/.env').read() == 'A=committed'",
    "assert os.stat('/v/a/.env').st_size == len('A=committed')",
    "assert os.listdir('/v/a') == ['.env']"], ids=["open", "stat", "list"])
def test_a_question_about_what_git_has_committed(cordon_once, call):
    work = workspace(cordon_once, {".env": "A=first", "a/.env": "A=committed"})
    subprocess.run(f"git init -q; git add -A; {GIT} commit -qm first", shell=True, cwd=work,
                   check=True)
    (work / "a/.env").write_text("A=the user's own decoy")
    stall(cordon_once, ["-v", f"{work}:/v"], "open('/v/.env')", call, "cordon-git")


@pytest.mark.parametrize("ending", ["", "; os.wait = lambda: (0, 0)"], ids=["awaited", "run ends"])
def test_a_change_set_that_fills_its_pipe(cordon_once, ending):
    work = workspace(cordon_once, {})
    before = "fd = os.open('/v/big', os.O_CREAT | os.O_WRONLY); os.fsync(fd)" + ending
    call = "os.write(fd, bytes(range(251)) * 20000); os.fsync(fd)"
    stall(cordon_once, ["-v", f"{work}:/v:through"], before, call, "cordon-commit")
    assert (work / "big").read_bytes() == bytes(range(251)) * 20000


def test_a_store_behind_a_paused_set_by_a_process_that_then_ends(cordon_once):
    work = workspace(cordon_once, {})
    before = """import mmap
fd = os.open('/v/a', os.O_CREAT | os.O_RDWR)
os.write(fd, b'.' * (4 << 20))
os.link('/v/a', '/v/b')
(mapped, mapping), (told, telling) = os.pipe(), os.pipe()
mapper = os.fork()
if not mapper:
    view = mmap.mmap(fd, 0)
    os.write(mapping, b'x')
    os.read(told, 1)
    view[0] = ord('!')
    os._exit(0)
os.read(mapped, 1)
def meanwhile():
    os.write(telling, b'x')
    os.waitpid(mapper, 0)"""
    stall(cordon_once, ["-v", f"{work}:/v:through"], before, "os.fsync(fd)", "cordon-commit")
    assert (work / "a").read_text()[:2] == (work / "b").read_text()[:2] == "!."


def test_the_mending_of_a_pack(cordon_once):
    scratch = cordon_once.scratch
    cordon_once.env["XDG_CACHE_HOME"] = str(scratch / "cache")
    (scratch / "a").write_text("good")
    with tarfile.open(scratch / "layer", "w") as layer:
        layer.add(scratch / "a", "a")
    cordon_once.output("--layer=layer", "true")

    def damage():
        (stored,) = scratch.glob(f"cache/cordon/images-1/{'?' * 64}/1")
        stored.chmod(0o600)
        stored.write_text("evil")

    stall(cordon_once, ["--layer=layer"], "", "assert open('/a').read() == 'good'",
          meanwhile=damage)


def test_an_asynchronous_write_that_is_the_first_to_a_pipe(cordon_once):
    before = """import ctypes, struct
call = ctypes.CDLL(None).syscall
context, data = ctypes.c_ulong(), ctypes.create_string_buffer(b"first", 5)
request = struct.pack("QIiHhIQQqQII", 0, 0, 0, 1, 0, 1, ctypes.addressof(data), 5, 0, 0, 0, 0)"""
    submit = """call(206, 1, ctypes.byref(context))  # io_setup
assert call(209, context, 1, ctypes.byref(ctypes.c_char_p(request))) == 1  # io_submit"""
    assert stall(cordon_once, [], before, submit) == "first"
