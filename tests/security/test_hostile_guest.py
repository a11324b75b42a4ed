"""Wall 1, read back from a live guest and attacked by tests/security/hostile_guest.c."""

import json
import mmap
import os
import re
import select
import signal
import stat
from pathlib import Path

import pytest

from harness import seccomp
from harness.driver import BUILD
from harness.live import Box, eventually
from harness.walls import (
    SECRET,
    children,
    guests_of,
    host_threads,
    sentry_of,
    snapshot,
    with_programs,
)

NR = seccomp.syscall_numbers()

# Written out again, so that a row added to the table is also a decision made here.
GUEST_CALLS = """arch_prctl clock_gettime clone close exit exit_group futex getppid madvise
    membarrier mmap mprotect mremap munmap pread64 restart_syscall rt_sigprocmask rt_sigreturn
    sched_yield sigaltstack""".split()

SHARED, PRIVATE, ANONYMOUS = mmap.MAP_SHARED, mmap.MAP_PRIVATE, mmap.MAP_ANONYMOUS
GROWSDOWN, LOCKED, HUGETLB = 0x100, 0x2000, 0x40000

# A call, the position of an argument, a value that passes, and values that must not.
GUEST_ARGUMENTS = [
    ("mmap", 3, PRIVATE | ANONYMOUS, [SHARED | ANONYMOUS, SHARED | PRIVATE | ANONYMOUS]),
    ("mmap", 3, SHARED, [PRIVATE | ANONYMOUS | bit for bit in (GROWSDOWN, LOCKED, HUGETLB)]),
    ("mprotect", 2, 7, [0x1000001, 0x2000001, 1 << 32]),
    ("mremap", 3, 3, [5]),
    ("madvise", 2, 4, [9, 12, 16, 20, 21, 22, 23, 25, 100, 4 | 1 << 32]),
    ("futex", 1, 128, [3, 4, 5, *(op | bit for op in (6, 7, 8, 11, 12, 13) for bit in (0, 128))]),
    ("clone", 0, 0x8011, [0x11, 0x8111, 0x8011 | 0x10000000, 0x8011 | 0x1000, 0x8011 | 1 << 32]),
    ("clock_gettime", 0, 2, [-6, 0xFFFFFFFA, 8, 9]),
    ("arch_prctl", 0, 0x1002, [0x1012, 0x1023, 0x2003, 0x5001]),
    ("membarrier", 0, 8, [1, 2]),
]
SENTRY_ARGUMENTS = [
    ("openat", 2, os.O_NOFOLLOW, [os.O_NOFOLLOW | bit for bit in (1, 2, os.O_CREAT, os.O_TRUNC)]),
    ("openat", 2, os.O_NOFOLLOW, [os.O_NOFOLLOW | os.O_TMPFILE]),
    ("ioctl", 1, 0xC0502100, [0x5412, 0x541C, 0x5452, 0x8901, 0x5412 | 0xC0502100 << 32]),
    ("fcntl", 1, 1033, [4, 8, 10, 15, 1024, 1026, 6]),
    ("tgkill", 2, 23, [*range(1, 23), *range(24, 65)]),
    ("clone", 0, 0x3D0F00, [0x11, 0x4111, 0x3D0F00 | 0x10000000]),
    ("mmap", 2, 3, [4, 5, 7]),
    ("mprotect", 2, 3, [4, 5, 7]),
    ("sendmsg", 2, 0x4000, [1, 0x20000000, 0x4000000]),
]


@pytest.fixture
def hostile(stage):
    return stage.program("tests/security/hostile-guest")


def start_until(cordon, word, *args):
    """Starts a run, and waits for its first line, which ends in `word`."""
    run = cordon.start("--timeout=60", *args)
    line = run.stdout.readline()
    assert line.strip().endswith(word), line + run.communicate()[1]
    return run, line


def filters_of(pid):
    try:
        return seccomp.read_filters(pid)
    except PermissionError:
        pytest.skip("reading a filter back takes CAP_SYS_ADMIN, and no outer filter")


def guest_filters(cordon, hostile):
    run, _ = start_until(cordon, "ready", hostile, "idle")
    (guest,) = guests_of(run.pid, hostile)
    return filters_of(guest)


def check_arguments(filters, cases):
    for name, position, allowed, refused in cases:
        assert seccomp.can_pass(filters, NR[name], {position: allowed}), name
        for value in refused:
            assert not seccomp.can_pass(filters, NR[name], {position: value}), (name, value)


def test_a_live_guest_can_reach_at_most_24_host_syscalls(cordon_as_each_user, hostile):
    filters = guest_filters(cordon_as_each_user, hostile)
    assert seccomp.reachable(filters) == {(seccomp.X86_64, NR[name]) for name in GUEST_CALLS}
    assert len(GUEST_CALLS) <= 24
    assert seccomp.notifying(filters) == {NR["getppid"], NR["clone"]}
    check_arguments(filters, GUEST_ARGUMENTS)


def test_a_guest_has_no_stack_that_the_host_would_grow(cordon_once, hostile):
    run, _ = start_until(cordon_once, "ready", hostile, "idle")
    (guest,) = guests_of(run.pid, hostile)
    flags = re.findall(r"^VmFlags:(.*)", Path(f"/proc/{guest}/smaps").read_text(), re.M)
    assert flags and "gd" not in "".join(flags).split()


def test_no_process_of_a_sandbox_is_unfiltered(cordon_once, hostile):
    run, _ = start_until(cordon_once, "ready", hostile, "idle")
    sentry = sentry_of(run.pid)
    allowed = {(seccomp.X86_64, NR[name]) for name in [*GUEST_CALLS, "seccomp", "sendmsg"]}
    for pid in children(sentry):
        assert seccomp.reachable(filters_of(pid)) <= allowed
    for thread in Path(f"/proc/{sentry}/task").iterdir():
        filters = filters_of(int(thread.name))
        assert 0 < len(seccomp.reachable(filters)) <= 40
        check_arguments(filters, SENTRY_ARGUMENTS)


def sweep(cordon, hostile, entry, numbers):
    """The numbers that the host ran when the guest called them from the gate."""
    return set(map(int, cordon.output(hostile, "sweep", entry, *numbers).split()))


# For calls that must not run as root if the wall is down, and for limits without a cgroup.
unprivileged = pytest.mark.parametrize("cordon", ["unprivileged-fast"], indirect=True)


@unprivileged
@pytest.mark.parametrize("entry", ["syscall", "x32", "int80"])
def test_every_number_from_the_gate(cordon, hostile, entry):
    # The carrier has tests of its own, and new kernels exempt 335 and 336 from every filter.
    exempt = {NR["getppid"], 335, 336} if entry == "syscall" else set()
    passed = sweep(cordon, hostile, entry, sorted(set(range(550)) - exempt))
    # Of the allowed calls, these take nonsense and return.
    harmless = "close munmap pread64 restart_syscall rt_sigprocmask sched_yield sigaltstack".split()
    assert passed == ({NR[name] for name in harmless} if entry == "syscall" else set())


def without_wall_1(cordon):
    """A copy of the stub whose filters end by allowing, so any call from the gate is run."""
    stub = (cordon.stage.directory / "cordon-stub").read_bytes()
    for array in (BUILD / "sentry/filter/stub_filters.h").read_text().split("static")[1:]:
        rows = re.findall(r"\{(\w+), (\w+), (\w+), (\w+)\}", array)
        code = [seccomp.INSTRUCTION.pack(*(int(field, 0) for field in row)) for row in rows]
        allow = seccomp.INSTRUCTION.pack(seccomp.RETURN, 0, 0, seccomp.ALLOW)
        trap = seccomp.INSTRUCTION.pack(seccomp.RETURN, 0, 0, seccomp.TRAP)
        last_trap = len(code) - 1 - code[::-1].index(trap)
        opened = [*code[:last_trap], allow, *code[last_trap + 1:]]
        stub = stub.replace(b"".join(code), b"".join(opened))
    path = cordon.scratch / "open-stub"
    path.write_bytes(stub)
    path.chmod(0o755)
    return with_programs(cordon, cordon_stub=path)


@unprivileged
def test_without_wall_1_both_checks_notice(cordon, hostile):
    opened = without_wall_1(cordon)
    harmless = {NR["getpid"], NR["getuid"]}
    assert sweep(opened, hostile, "syscall", harmless) == harmless
    assert len(seccomp.reachable(guest_filters(opened, hostile))) > 24


def test_a_guest_that_wrecks_its_stub_harms_only_itself(cordon_as_each_user, hostile):
    assert cordon_as_each_user.output(hostile, "overwrite-stub") == "done\n"


def test_forged_calls_leave_the_sandbox_working(cordon_as_each_user, hostile):
    arguments = ["--pids-limit=200", "--memory=256m", hostile, "forge", 1, 40]
    assert cordon_as_each_user.output(*arguments) == "done\n"


@pytest.mark.parametrize("seed", range(4))
def test_the_sentry_survives_garbage_in_shared_memory(cordon_once, hostile, seed):
    report = cordon_once.scratch / "report"
    limits = ["--timeout=1", "--pids-limit=200", "--memory=256m"]
    result = cordon_once.run(*limits, "--report", report, hostile, "scribble", seed)
    outcome = json.loads(report.read_text())["outcome"]
    assert outcome in ("exited", "signaled", "timeout"), result.stderr


def test_changing_a_path_during_the_call_gains_nothing(cordon_as_each_user, hostile):
    cordon = cordon_as_each_user
    (cordon.scratch / "in").mkdir()
    (cordon.scratch / "in/file").write_text("shared\n")
    (cordon.scratch / "file").write_text(SECRET)
    cordon.own(cordon.scratch)
    output = cordon.output("--workspace=in", hostile, "race", "./././file", "././../file")
    assert output == "shared\n"


@pytest.mark.parametrize("kind", ["process", "thread"])
@pytest.mark.parametrize("grant", ["unasked", "granted", "denied"])
def test_children_that_never_report_still_count(cordon_as_each_user, hostile, kind, grant):
    limit, sentrys_own = 8, 128 + 5  # spare threads; the zygote and the templates
    arguments = [f"--pids-limit={limit}", hostile, "strays", kind, grant]
    run, line = start_until(cordon_as_each_user, "made", *arguments)
    assert (int(line.split()[0]) == 0) == (grant == "unasked")
    assert host_threads(run.pid) <= limit + sentrys_own
    assert_nothing_outlives(run)


def test_a_clients_exec_waits_for_the_count_of_children_that_never_reported(cordon_once, hostile):
    """They fill the limit and its 128 spares, and then die without the sentry knowing whose."""
    box = Box(cordon_once, "--pids-limit=9", "-v", f"{hostile.parent}:/tests:ro")
    run = box.spawn("exec", "box", f"/tests/{hostile.name}", "strays", "process", "denied", "68")
    assert run.stdout.readline() == "136 made\n"
    for stray in guests_of(box.warden.pid, hostile)[1:]:
        os.kill(stray, signal.SIGKILL)
    eventually(lambda: host_threads(box.warden.pid) < 9)
    assert box.sh("echo served") == "served\n"


@pytest.mark.parametrize("trick", ["report-for-others", "behind-the-dead"])
def test_no_trick_takes_live_threads_off_the_count(cordon_once, hostile, trick):
    limit, sentrys_own = 48, 128 + 5
    arguments = [f"--pids-limit={limit}", hostile, "impostor", trick]
    run, line = start_until(cordon_once, "worked", *arguments)
    assert int(line.split()[0]) > limit
    assert host_threads(run.pid) <= limit + sentrys_own
    assert_nothing_outlives(run)


def test_a_guest_cannot_pass_for_a_blank(cordon_once, hostile):
    assert cordon_once.output(hostile, "impostor", "blank") == "0 worked\n"


def test_a_dying_parent_does_not_become_a_tracer(cordon_once, hostile):
    assert cordon_once.output(hostile, "impostor", "dying-tracer") == "0 worked\n"


def assert_nothing_outlives(run):
    processes = children(sentry_of(run.pid))
    run.communicate()
    assert run.returncode == 0
    assert not [pid for pid in processes if Path(f"/proc/{pid}").exists()]


def ends_soon(pid):
    try:
        with open(os.pidfd_open(pid)) as process:
            return bool(select.select([process], [], [], 20)[0])
    except ProcessLookupError:
        return True


def test_a_guest_that_ignores_kicks_is_killed_all_the_same(cordon_as_each_user, hostile):
    run, _ = start_until(cordon_as_each_user, "reaped", hostile, "ignore-kicks")
    _first, *killed, _lingering = guests_of(run.pid, hostile)
    for pid in killed:
        assert ends_soon(pid)
    assert_nothing_outlives(run)


def test_a_guest_holds_only_memfds_and_read_only_files(cordon_as_each_user, hostile):
    cordon = cordon_as_each_user
    (cordon.scratch / "file").write_text("shared\n")
    before = snapshot(cordon.own(cordon.scratch))
    run, line = start_until(cordon, "mapped", "--workspace=.", hostile, "lent", "file")
    assert int(line.split()[0]) > 0
    (guest,) = guests_of(run.pid, hostile)
    for link in Path(f"/proc/{guest}/fd").iterdir():
        assert stat.S_ISREG(link.stat().st_mode)
        assert os.readlink(link).startswith("/memfd:") or not link.lstat().st_mode & stat.S_IWUSR
    assert snapshot(cordon.scratch) == before


def test_a_directory_given_as_input_is_not_lent(cordon_once, hostile):
    directory = os.open(cordon_once.scratch, os.O_RDONLY)
    output = cordon_once.output(hostile, "borrow-input", stdin=directory)
    os.close(directory)
    assert output == "0\n"


@unprivileged
@pytest.mark.parametrize(
    "route", "mprotect growsdown page-tables mappings shared holes input disowned".split()
)
def test_no_route_hides_memory_from_the_limit(cordon, hostile, route):
    run = cordon.start("--memory=48m", "--timeout=10", hostile, "hoard", route)
    if run.stdout.readline() != "refused\n":
        assert run.wait() == 137
