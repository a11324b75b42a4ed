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
