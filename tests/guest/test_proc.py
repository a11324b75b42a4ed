"""The usual tools read /proc and /sys, and find the sandbox there and nothing of the host."""

import os
from pathlib import Path


def test_ps_lists_only_the_sandbox(cordon_as_each_user):
    script = "mkfifo f; cat f & exec 3>f; exec ps -eo comm="
    assert sorted(cordon_as_each_user.output("sh", "-c", script).split()) == ["cat", "cordon", "ps"]


def test_the_guest_sees_its_limits(cordon_once):
    script = "free -m | sed -n 's/^Mem: *\\([0-9]*\\).*/\\1/p'; nproc; lscpu -p=cpu | grep -vc '#'"
    script += "; cat /sys/fs/cgroup/memory.max /proc/sys/kernel/threads-max"
    limits = ["--memory", "64m", "--cpus", "1", "--pids-limit", "50"]
    output = cordon_once.output(*limits, "sh", "-c", script)
    assert output.split() == ["64", "1", "1", str(64 << 20), "50"]


def test_top_shows_itself(cordon_once):
    lines = cordon_once.output("top", "-b", "-n", "1").splitlines()
    assert lines[1].split()[:4] == ["Tasks:", "2", "total,", "1"]
    assert sorted(line.split()[-1] for line in lines[-2:]) == ["cordon", "top"]


def test_every_file_can_be_read_and_none_names_a_host_path(cordon_as_each_user):
    cordon = cordon_as_each_user
    secret = cordon.scratch / "name-known-to-the-host"
    secret.mkdir()
    (secret / "cat").write_bytes(Path("/bin/cat").read_bytes())
    (secret / "cat").chmod(0o755)
    places = "/proc/self/ /proc/1/stat* /proc/1/cmdline /proc/[a-z]* /sys"
    find = f"find {places} -type f ! -name mem | grep -v -e task/ -e fdinfo"
    script = f"/shared/cat $({find})"
    output = cordon.output("-v", f"{secret}:/shared", "sh", "-c", script, errors="replace")
    assert "/shared/cat\n" in output
    assert secret.name not in output
    assert str(cordon.stage.directory) not in output
    assert os.uname().release not in output


def test_the_cpu_limit_warns_and_then_kills(cordon_once):
    """It costs a second of computing, so it runs once and not in every mode."""
    child = "trap 'ulimit -St; ulimit -t 1' XCPU; while :; do :; done"
    command = ["bash", "-c", f"ulimit -St 1; ({child}) 2>/dev/null; echo $?"]
    assert cordon_once.output(*command) == cordon_once.native(*command).stdout == "2\n137\n"
