"""A guest that is slow to take a descriptor holds up nobody, and never maps the wrong file."""

import ctypes
import os
import select
import signal
import time
from pathlib import Path

import pytest

from harness.engines import wait_until
from harness.walls import guests_of, read_proc, sentry_of

PTRACE_DETACH, PTRACE_SYSCALL, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 24, 0x4206, 0x4207
WAIT_FOR_ANY_THREAD = 0x40000000
SYS_IOCTL, NOTIF_RECV, NOTIF_ADDFD = 16, 0xC0502100, 0x40182103


def ptrace(request, tid):
    arguments = map(ctypes.c_long, (request, tid, 0, 0))
    return ctypes.CDLL(None).ptrace(*arguments) == 0


def is_in_ioctl(tid, request):
    fields = read_proc(f"/proc/{tid}/syscall").split()
    return fields[:1] == [str(SYS_IOCTL)] and int(fields[2], 16) & 0xFFFFFFFF == request


def listeners(run):
    tids = [int(path.name) for path in Path(f"/proc/{sentry_of(run.pid)}/task").iterdir()]
    return [tid for tid in tids if is_in_ioctl(tid, NOTIF_RECV)]


def start_mapper(cordon, *options):
    run = cordon.start(*options, cordon.stage.program("tests/mapper"))
    assert run.stdout.readline() == "ready\n"
    return run


def tell(run, letter):
    print(letter, file=run.stdin, flush=True)


def next_line(run):
    assert select.select([run.stdout], [], [], 30)[0], "the sandbox is held up"
    return run.stdout.readline()


def test_the_lane_is_served_while_a_descriptor_is_being_sent(cordon_once):
    """The sending thread is held on its way into the host's call, as a starved guest holds it."""
    run = start_mapper(cordon_once, "--fast-paths=off")
    if not ptrace(PTRACE_SEIZE, sentry := sentry_of(run.pid)):
        pytest.skip("the host does not let the sentry be traced")
    ptrace(PTRACE_INTERRUPT, sentry)
    os.waitpid(sentry, WAIT_FOR_ANY_THREAD)
    ptrace(PTRACE_DETACH, sentry)

    for _ in range(3):
        wait_until(lambda: listeners(run), "the lane is idle")
        (sender,) = listeners(run)
        assert ptrace(PTRACE_SEIZE, sender) and ptrace(PTRACE_INTERRUPT, sender)
        try:
            os.waitpid(sender, WAIT_FOR_ANY_THREAD)
            tell(run, "m")
            while not is_in_ioctl(sender, NOTIF_ADDFD):
                assert ptrace(PTRACE_SYSCALL, sender)
                os.waitpid(sender, WAIT_FOR_ANY_THREAD)
            tell(run, "p")
            assert next_line(run) == "alive\n"
        finally:
            ptrace(PTRACE_DETACH, sender)
        assert next_line(run) == "mapped\n"
    assert (run.communicate(timeout=60)[1], run.returncode) == ("", 0)


@pytest.mark.parametrize("fast_paths", ["on", "off"])
def test_guests_that_are_stopped_while_they_map_files(cordon_once, fast_paths):
    program = cordon_once.stage.program("tests/mapper")
    run = start_mapper(cordon_once, f"--fast-paths={fast_paths}")
    (parent,) = guests_of(run.pid, program)
    tell(run, "s")
    wait_until(lambda: len(guests_of(run.pid, program)) == 2, "the child has started")
    (child,) = set(guests_of(run.pid, program)) - {parent}
    for turn in range(300):
        os.kill(child, signal.SIGSTOP)
        tell(run, "p")
        assert next_line(run) == "alive\n"
        os.kill(child, signal.SIGCONT)
        time.sleep(turn % 7 / 5000)
    assert (*run.communicate(timeout=60), run.returncode) == ("mapped\n", "", 0)
