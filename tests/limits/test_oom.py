"""Running out of memory costs the largest process its life, and nothing else.

As root a run has a cgroup, and as the unprivileged user none. Every overrun is bounded.
"""

import json
import os
import re
import signal
import tarfile

import pytest

from harness.engines import wait_until
from harness.walls import sentry_of, with_programs

GREEDY = "import time; held = b'x' * (200 << 20); time.sleep(60)"
KILLED = re.compile(r"^cordon: out of memory \(--memory \w+\): killed process \d+ \((.*)\)$", re.M)

# `hold` returns once a child has taken its memory, or died; `fate` ends it, and says how it went.
FAMILY = """
import ctypes, mmap, os, signal, sys
def private(mib): return b"x" * (mib << 20)
def hold(mib, take=private, score=None):
    reader, writer = os.pipe()
    if pid := os.fork():
        os.close(writer), os.read(reader, 1), os.close(reader)
        return pid
    if score is not None:
        with open("/proc/self/oom_score_adj", "w") as file: file.write(str(score))
    held = take(mib)
    os.close(writer), signal.pause()
def wait(pid): print(signal.Signals(os.waitpid(pid, 0)[1]).name)
def fate(pid): os.kill(pid, signal.SIGTERM), wait(pid)
"""


@pytest.fixture
def cordon(cordon_as_each_user):
    return cordon_as_each_user


def shell(cordon, script):
    return ["-v", f"{cordon.stage.program('tests/hog')}:/hog:ro", "sh", "-c", script]


def family(cordon, limit, program):
    """What the program printed, and the report."""
    result = cordon.run("-m", limit, "--spill=off", "--report=r",
                        "python3", "-SIc", FAMILY + program)
    report = json.loads((cordon.scratch / "r").read_text())
    assert (result.returncode, report["outcome"]) == (0, "exited"), result.stderr
    assert len(KILLED.findall(result.stderr)) == report["oom_kills"]
    return result.stdout.split(), report["oom_kills"]


def test_the_largest_dies_and_not_the_one_that_asked(cordon):
    program = "a, b, c = hold(10), hold(80), hold(45); wait(b), fate(a), fate(c)"
    assert family(cordon, "128m", program) == (["SIGKILL", "SIGTERM", "SIGTERM"], 1)


def test_a_score_outweighs_size(cordon):
    program = "a, b = hold(25, score=900), hold(108); wait(a), fate(b)"
    assert family(cordon, "128m", program) == (["SIGKILL", "SIGTERM"], 1)


def test_shared_memory_counts_for_the_process_that_maps_it(cordon):
    program = """
def hidden(mib):
    memory = mmap.mmap(-1, mib << 20)
    for at in range(0, len(memory), 4096): memory[at] = 1
    memory.madvise(mmap.MADV_DONTNEED)
    return memory
a, b = hold(80, hidden), hold(52); wait(a), fate(b)"""
    assert family(cordon, "128m", program) == (["SIGKILL", "SIGTERM"], 1)


def test_what_the_sentry_held_for_a_victim_is_freed_before_another_is_chosen(cordon):
    program = """
def in_a_file(mib):
    file = open("/tmp/f", "wb", 0)
    os.unlink("/tmp/f")
    for _ in range(mib): file.write(private(1))
    return file
a, b = hold(70, in_a_file, score=1000), hold(62); wait(a), fate(b)"""
    assert family(cordon, "128m", program) == (["SIGKILL", "SIGTERM"], 1)


def test_greedy_children_without_end_cost_only_themselves(cordon):
    script = 'for i in $(seq 15); do for j in 1 2 3 4; do /hog private 200 & done; wait; done'
    result = cordon.run("-m", "48m", "--report=r", *shell(cordon, script + "; echo survived"))
    assert (result.returncode, result.stdout) == (0, "survived\n")
    report = json.loads((cordon.scratch / "r").read_text())
    assert report["oom_kills"] == 60
    names = KILLED.findall(result.stderr)
    assert set(names) == {"hog"} and len(names) <= 11 + report["wall_s"]


def test_a_victims_name_stays_text(cordon_once):
    program = "ctypes.CDLL(None).prctl(15, b'\\033[2J\\nx'); wait(hold(200))"
    result = cordon_once.run("-m", "64m", "python3", "-SIc", FAMILY + program)
    assert len(KILLED.findall(result.stderr)) == 1 and "\033" not in result.stderr


def test_a_later_sigkill_is_not_blamed_on_memory(cordon):
    result = cordon.run("-m", "48m", "--report=r", *shell(cordon, "/hog private 200; kill -9 $$"))
    report = json.loads((cordon.scratch / "r").read_text())
    assert (result.returncode, report["outcome"], report["oom_kills"]) == (137, "signaled", 1)


@pytest.mark.parametrize("held", [0, 30])
def test_files_that_fill_memory_are_refused_and_all_handed_over(cordon, held):
    (cordon.scratch / "w").mkdir()
    cordon.own(cordon.scratch)
    program = f"""
held = private({held})
with open("big", "wb", 0) as file:
    try:
        for _ in range(2000): file.write(b"y" * 65536)
    except OSError as error: print(error.errno, file.tell(), flush=True)
os.system("ls >/dev/null && echo room")"""
    result = cordon.run("-m", "64m", "--spill=off", "--workspace=w", "--commit",
                        "python3", "-SIc", FAMILY + program)
    assert result.returncode == 0 and "out of memory" not in result.stderr
    error, size, room = result.stdout.split()
    assert (error, room) == ("28", "room") and int(size) > (44 - held) << 20
    assert (cordon.scratch / "w/big").read_bytes() == b"y" * int(size)


@pytest.mark.parametrize("path", ["/tmp/sparse", "/dev/shm/sparse"])
def test_a_file_that_is_filled_through_a_mapping_leaves_the_rest_room_to_run(cordon, path):
    program = f"""
def through_a_mapping(mib):
    with open("{path}", "w+b") as file:
        file.truncate(mib << 20)
        memory = mmap.mmap(file.fileno(), 0)
    for at in range(0, len(memory), 4096):
        memory[at] = 1
        if at % (1 << 20) == 0: os.statvfs("/tmp")  # so that it cannot outrun the sentry
wait(hold(400, through_a_mapping)), fate(hold(5))"""
    assert family(cordon, "128m", program) == (["SIGBUS", "SIGTERM"], 0)


def test_segments_that_outlive_a_greedy_maker_leave_the_rest_room_to_run(cordon):
    program = """
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p
def segments(mib):
    for _ in range(mib // 20):
        ctypes.memset(libc.shmat(libc.shmget(0, 20 << 20, 0o600), None, 0), 1, 20 << 20)
wait(hold(400, segments)), fate(hold(0))"""
    assert family(cordon, "128m", program) == (["SIGKILL", "SIGTERM"], 1)


def test_changes_outlive_a_first_program_that_is_smaller_than_its_files(cordon):
    (cordon.scratch / "w").mkdir()
    cordon.own(cordon.scratch)
    script = 'head -c 50M /dev/zero | tr "\\0" y >big; exec /hog private 200'
    options = ["-m", "64m", "--spill=off", "--workspace=w", "--save-changes=l.tar"]
    result = cordon.run(*options, *shell(cordon, script))
    assert result.returncode == 137 and "killed: out of memory" in result.stderr
    with tarfile.open(cordon.scratch / "l.tar") as layer:
        assert layer.extractfile("big").read() == b"y" * (50 << 20)


def test_the_cgroup_kills_a_guest_while_the_warden_is_stopped(cordon_once):
    script = """head -c 50M /dev/zero >/tmp/a; cat /tmp/a >/dev/null; /hog private 0
        read x; echo ready; read x; /hog private 200; echo $?"""
    run = cordon_once.start("-m", "64m", "--spill=off", *shell(cordon_once, script))
    print(file=run.stdin, flush=True)  # the first use of a stream needs the warden
    assert run.stdout.readline() == "ready\n"
    sentry = sentry_of(run.pid)
    own = [line.split(":")[2] for line in open(f"/proc/{sentry}/cgroup") if ":memory:" in line]
    if "cordon-" not in "".join(own):
        pytest.skip("this host grants no v1 memory cgroup")
    events = f"/sys/fs/cgroup/memory{own[0].strip()}/memory.oom_control"
    run.stdin.write("\n")
    run.send_signal(signal.SIGSTOP)
    os.waitpid(run.pid, os.WUNTRACED)
    os.killpg(sentry, signal.SIGCONT)  # in case it was being measured
    run.stdin.flush()
    wait_until(lambda: "oom_kill 1" in open(events).read(), "the kernel kills")
    run.send_signal(signal.SIGCONT)
    output, errors = run.communicate(timeout=60)
    assert (output, KILLED.findall(errors), run.returncode) == ("137\n", ["hog"], 0)


def test_a_live_sandbox_outlives_a_greedy_command(cordon_once, start_box):
    box = start_box("-m", "48m")
    greedy = cordon_once.command("exec", box, "python3", "-c", GREEDY)
    assert greedy.returncode == 137 and greedy.stderr.count("out of memory") == 1
    assert cordon_once.command("exec", box, "echo", "alive").stdout == "alive\n"


@pytest.mark.parametrize("mib", [56, 200])
def test_a_broken_sentry_cannot_stay_past_the_limit(cordon, mib):
    broken = with_programs(cordon,
                           cordon_sentry=cordon.stage.program("tests/security/broken-sentry"))
    result = broken.run("-m", "48m", "/bin/true", "filtered", "hoard_memory", "/", mib)
    assert (result.returncode, result.stdout) == (137, "")
    assert result.stderr == "cordon: killed: out of memory (--memory 48m)\n"
