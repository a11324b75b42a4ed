"""Each limit stops an overrun, which is bounded in case it does not.

As root a run has namespaces and, with --memory, a cgroup. The unprivileged user has neither.
"""

import json
import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from harness.driver import Cordon
from harness.walls import footprint, sentry_of

MIB = 1 << 20
COUNT_TO = "i=0; while [ $i -lt {} ]; do i=$((i+1)); done"
SPIN = COUNT_TO.format(20_000_000)
SPIN_IN_CHILDREN = f"for n in $(seq 999); do ({COUNT_TO.format(5000)}); done"


@pytest.fixture
def cordon(cordon_as_each_user):
    return cordon_as_each_user


def reported(cordon, *args, **options):
    """The result of a run, and its report."""
    result = cordon.run("--report", "report.json", *args, **options)
    report = json.loads((cordon.scratch / "report.json").read_text())
    assert report["exit_code"] == result.returncode
    return result, report


def hog(cordon, *args):
    return [cordon.stage.program("tests/hog"), *args]


def test_the_report_tells_a_faked_status_from_a_real_one(cordon):
    def ending(*args):
        report = reported(cordon, *args)[1]
        return report["outcome"], report["exit_code"], report["signal"]

    assert ending("sh", "-c", "exit 137") == ("exited", 137, None)
    assert ending("sh", "-c", "kill -9 $$") == ("signaled", 137, 9)
    assert ending("no-such-program") == ("error", 127, None)
    assert ending("--workspace", "missing", "true") == ("error", 125, None)


def test_the_report_counts_what_was_used(cordon):
    program = "import ctypes, time\nheld = b'x' * (40 << 20)\nctypes.CDLL(None).syscall(400)\n"
    _, report = reported(cordon, "python3", "-c", program + "while time.process_time() < .15: pass")
    assert 40 * MIB < report["peak_memory_bytes"] < 60 * MIB
    assert 0.15 <= report["cpu_s"] <= report["wall_s"] * os.cpu_count()
    assert report["unsupported"]["400"] == 1 and not report["denied"]


def test_timeout(cordon):
    result, report = reported(cordon, "--timeout", "100ms", "sh", "-c", "trap '' TERM; sleep 30")
    assert (result.returncode, report["outcome"]) == (124, "timeout")
    assert report["wall_s"] >= 0.1
    assert result.stderr == "cordon: killed: out of time (--timeout 0.1s)\n"


def test_timeout_holds_when_nobody_reads_stderr(cordon_once):
    flood = "yes | head -c 9999999 >&2"
    run = cordon_once.start("--timeout", "300ms", "--trace", "sh", "-c", flood)
    assert run.wait(30) == 124


@pytest.mark.parametrize("script", [SPIN, SPIN_IN_CHILDREN], ids=["living", "dead"])
def test_cpu_time_counts_the_living_and_the_dead(cordon, script):
    result, report = reported(cordon, "--cpu-time", "0.2", "sh", "-c", script)
    assert (result.returncode, report["outcome"]) == (124, "cpu-time")
    assert report["cpu_s"] >= 0.2


def test_sleep_is_not_cpu_time(cordon_once):
    assert cordon_once.run("--cpu-time", "0.2", "sleep", "0.3").returncode == 0


def test_cpus(cordon):
    assert cordon.output("--cpus", "1", "nproc") == "1\n"
    both = f"({SPIN}) & {SPIN}"
    _, report = reported(cordon, "--cpus", "0.25", "--timeout", "0.6", "sh", "-c", both)
    assert report["cpu_s"] < 0.25 * report["wall_s"] + 0.15


@pytest.mark.parametrize("way", "private huge shared dropped page-tables".split())
def test_memory_however_it_is_taken(cordon, way):
    result, report = reported(cordon, "-m", "48m", *hog(cordon, way, 400))
    if way in ("shared", "dropped") and result.returncode == 1:
        assert "Cannot allocate memory" in result.stderr  # the sentry may refuse it first
    else:
        assert (result.returncode, report["outcome"]) == (137, "memory")
        assert result.stderr == "cordon: killed: out of memory (--memory 48m)\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can join groups")
def test_memory_is_counted_for_a_user_in_thousands_of_groups(cordon_once):
    program = "import time; held = b'x' * (40 << 20); time.sleep(.1)"
    _, report = reported(cordon_once, "python3", "-Sc", program, extra_groups=range(60000, 64000))
    assert report["peak_memory_bytes"] > 40 * MIB


FLOODS = {
    "descriptors": "ENOMEM EMFILE",
    "pipes": "ENOMEM ENFILE",
    "sockets": "ENOMEM ENOBUFS",
    "signals": "EAGAIN",
    "timers": "EAGAIN",
    "watches": "ENOMEM ENOSPC EMFILE",
    "locks": "ENOLCK",
}


@pytest.mark.parametrize("kind", FLOODS)
def test_the_sentry_charges_what_it_holds(stage, kind):
    """There is no cgroup and the warden is stopped, so only the sentry's own count can refuse."""
    cordon = Cordon(stage, unprivileged=True, fast_paths=True)
    flood = (Path(__file__).parent / "flood.py").read_text()
    run = cordon.start("-m", "16m", "python3", "-SIc", flood, kind)
    try:
        print(file=run.stdin, flush=True)
        assert run.stdout.readline() == "ready\n"
        run.send_signal(signal.SIGSTOP)
        os.waitpid(run.pid, os.WUNTRACED)
        os.killpg(sentry_of(run.pid), signal.SIGCONT)  # in case it was being measured
        print(file=run.stdin, flush=True)
        assert select.select([run.stdout], [], [], 20)[0]
        assert run.stdout.readline().strip() in FLOODS[kind].split()
        assert footprint(sentry_of(run.pid))[0] * 1024 < 18 * MIB
    finally:
        cordon.stop_started()


@pytest.mark.parametrize("kind, limit", [
    ("inodes", "--spill=off"), ("names", "--spill=off"), ("names", "--disk=16m")])
def test_empty_files_count_as_memory_or_as_spilled(cordon, kind, limit):
    flood = (Path(__file__).parent / "flood.py").read_text()
    result = cordon.run("-m", "24m", limit, "python3", "-SIc", flood, kind, input="\n\n")
    assert result.stdout.split() == ["ready", "ENOSPC"]


@pytest.mark.parametrize("way, mib", [("in-turn", 64), ("forks", 100), ("reserved", 100_000)])
def test_memory_that_is_not_in_use_does_not_count(cordon, way, mib):
    result = cordon.run("-m", "256m", *hog(cordon, way, mib))
    assert (result.returncode, result.stderr) == (0, "")


def test_the_guest_sees_its_memory_limit(cordon_once):
    assert cordon_once.output("-m", "64m", "head", "-1", "/proc/meminfo").split()[1] == "65536"


def test_no_cgroup_is_left_even_by_a_killed_warden(cordon_once):
    run = cordon_once.start("-m", "64m", "sh", "-c", "echo ready; read x")
    run.stdout.readline()
    own = [line.split(":")[2] for line in open("/proc/self/cgroup") if ":memory:" in line]
    cgroup = Path(f"/sys/fs/cgroup/memory{''.join(own).strip()}/cordon-{run.pid}")
    if not cgroup.exists():
        pytest.skip("this host grants no v1 memory cgroup")
    assert (cgroup / "memory.limit_in_bytes").read_text() == f"{(64 + 16) * MIB}\n"
    run.kill()
    run.communicate(timeout=30)
    assert any(cordon_once.run("-m", "64m", "true") and not cgroup.exists() for _ in range(100))


def test_pids_limit(cordon):
    assert cordon.output("--pids-limit", "10", *hog(cordon, "processes", 100)) == "9\n"
    assert cordon.output("--pids-limit", "10", *hog(cordon, "threads", 100)) == "9\n"


@pytest.mark.parametrize("limit", [["--disk", "2m"], ["--tmpfs", "/tmp:size=2m"]])
def test_disk(cordon, limit):
    script = "head -c 9000000 /dev/zero >/tmp/a; stat -c %s /tmp/a; rm /tmp/a; echo ok >/tmp/b"
    result = cordon.run(*limit, "sh", "-c", script)
    assert result.returncode == 0 and "No space left on device" in result.stderr
    assert 1.9 * MIB < int(result.stdout) <= 2 * MIB


def test_max_output_counts_both_streams(cordon):
    script = "head -c 600 /dev/zero >&2; head -c 9000000 /dev/zero"
    result, report = reported(cordon, "--max-output", "1k", "sh", "-c", script)
    assert (result.returncode, report["outcome"]) == (137, "output")
    assert (result.stderr.count("\0"), result.stdout.count("\0")) == (600, 424)
    assert len(cordon.output("--max-output", "1k", "head", "-c", "1024", "/dev/zero")) == 1024


@pytest.mark.parametrize("copy", ["cat /v/big >/dev/null", "head -c 3000000 /dev/zero >/tmp/big"])
def test_io_rate(cordon, copy):
    (cordon.scratch / "big").write_bytes(b"x" * 3_000_000)
    options = ["--io-rate", "10m", "-v", ".:/v"]
    result, report = reported(cordon, *options, "sh", "-c", copy, stdout=subprocess.DEVNULL)
    assert result.returncode == 0 and report["wall_s"] > 0.2


def test_a_deleted_file_that_was_often_opened_frees_its_space_at_once(cordon):
    program = """import os
for name in "abcd":
    with open(name, "wb") as file:
        file.write(bytes(3 << 20))
    for _ in range(8):
        os.close(os.open(name, os.O_RDONLY))
    os.unlink(name)"""
    assert cordon.run("--disk", "4m", "python3", "-c", program).returncode == 0
