"""A guest that waits for the warden holds up no other."""

import os
import select
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.engines import wait_until
from harness.walls import guests_of, read_proc

CARRIER, MARK = "110", "0x5000"


def say(run, letter):
    print(letter, file=run.stdin, flush=True)
    assert select.select([run.stdout], [], [], 30)[0], "the sandbox is held up"
    return run.stdout.readline()


def is_in_marked_call(pid):
    fields = read_proc(f"/proc/{pid}/syscall").split()
    return fields[:1] == [CARRIER] and fields[6] == MARK


@contextmanager
def stopped(run):
    run.send_signal(signal.SIGSTOP)
    os.waitpid(run.pid, os.WUNTRACED)
    try:
        yield
    finally:
        run.send_signal(signal.SIGCONT)


def start_asker(cordon, call):
    """Returns the run, and a function that has a child make the call and returns its host pid."""
    program = cordon.stage.program("tests/asker")
    run = cordon.start("--fast-paths=off", program, call)
    assert run.stdout.readline() == "ready\n"
    assert say(run, "p") == "alive\n"  # the first read of a pipe needs the warden
    (parent,) = guests_of(run.pid, program)
    if not read_proc(f"/proc/{parent}/syscall"):
        pytest.skip("the host does not show a guest's calls")

    def askers():
        return [pid for pid in guests_of(run.pid, program) if is_in_marked_call(pid)]

    def ask():
        print("a", file=run.stdin, flush=True)
        wait_until(askers, "the child is in its call")
        return askers()[0]

    return run, ask


@pytest.mark.parametrize(
    "call", ["maps", "status", "getrusage", "sysinfo", "shmdt", "mmap", "clock_gettime"]
)
def test_others_are_served_while_a_call_waits_for_the_warden(cordon_once, call):
    """The two share a lane, which takes calls in the order in which they were made."""
    run, ask = start_asker(cordon_once, call)
    with stopped(run):
        child = ask()
        assert say(run, "p") == "alive\n"
        assert is_in_marked_call(child)
    assert say(run, "w") == "0\n"
    assert (*run.communicate(timeout=60), run.returncode) == ("", "", 0)


def test_others_are_served_while_the_cause_of_a_kill_is_awaited(cordon_once):
    run, ask = start_asker(cordon_once, "maps")
    with stopped(run):
        child = ask()
        os.kill(child, signal.SIGKILL)
        wait_until(lambda: not Path(f"/proc/{child}").exists(), "the sentry has reaped the child")
        assert say(run, "p") == "alive\n"
    assert say(run, "w") == f"{signal.SIGKILL:d}\n"
    assert (*run.communicate(timeout=60), run.returncode) == ("", "", 0)


OUTLIVED = """import os, signal
open("/made", "w").close()
os.write(1, b"a")
os.read(0, 1)
if os.fork():
    signal.pause()
os.write(1, b"b")
os.read(0, 1)
os.write(1, bytes(2000))"""


def test_the_cause_of_a_kill_does_not_end_a_run_that_is_ending(cordon_once):
    """The first process is killed, and its child passes a limit before the warden has said why."""
    run = cordon_once.start("--save-changes=layer", "--max-output=1k",
                            "/usr/bin/python3", "-ISc", OUTLIVED)
    assert run.stdout.read(1) == "a"
    (first,) = guests_of(run.pid, Path("/usr/bin/python3"))
    os.write(run.stdin.fileno(), b"x")
    assert run.stdout.read(1) == "b"
    with stopped(run):
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: not Path(f"/proc/{first}").exists(), "the sentry has reaped it")
        os.write(run.stdin.fileno(), b"x")
        assert len(run.stdout.read(1022)) == 1022
    said = run.communicate(timeout=60)[1]
    assert (run.returncode, said.count("\n")) == (137, 1) and "--max-output" in said, said
    assert cordon_once.output("--layer=layer", "ls", "/made") == "/made\n"


SHARERS = """import mmap, os, sys, threading
shared = mmap.mmap(-1, 4096)
alive, holding = os.pipe()
for _ in range(400):
    if not os.fork():
        os.close(holding)
        os._exit(len(os.read(alive, 1)))
askers = [threading.Thread(target=os.statvfs, args=["/tmp"]) for _ in range(400)]
print("ready", flush=True)
os.read(0, 1)
print("asking", flush=True)
os.read(0, 1)
for asker in askers:
    asker.start()
print("asked", flush=True)
for asker in askers:
    asker.join()"""


def test_those_who_ask_what_is_mapped_share_one_question(cordon_once):
    """statfs looks for deleted files in every process. A question each would fill the socket."""
    run = cordon_once.start("/usr/bin/python3", "-ISc", SHARERS)
    assert run.stdout.readline() == "ready\n"
    os.write(run.stdin.fileno(), b"x")
    assert run.stdout.readline() == "asking\n"
    with stopped(run):
        os.write(run.stdin.fileno(), b"x")
        assert select.select([run.stdout], [], [], 30)[0], "the sandbox is held up"
        assert run.stdout.readline() == "asked\n"
    assert (*run.communicate(timeout=60), run.returncode) == ("", "", 0)
