"""The launch, signals, job control, and that nothing outlives a run."""

import errno
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness.seccomp import refusing
from harness.walls import children, sentry_of

# One process waits in the sentry, and one never calls it again.
FAMILY = "sleep 600 & (while :; do :; done) & echo ready; read line"


def start_ready(cordon, *args, **options):
    run = cordon.start(*args, **options)
    assert run.stdout.readline() == "ready\n", run.stderr.read()
    return run


def watch_sandbox(warden):
    """A pidfd for the sentry and for each process under it."""
    sentry = sentry_of(warden)
    return [os.pidfd_open(pid) for pid in [sentry, *children(sentry)]]


def all_end(pidfds, seconds):
    ended = [bool(select.select([pidfd], [], [], seconds)[0]) for pidfd in pidfds]
    for pidfd in pidfds:
        try:
            signal.pidfd_send_signal(pidfd, signal.SIGKILL)
        except ProcessLookupError:
            pass
        os.close(pidfd)
    return all(ended)


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def test_all_is_gone_when_the_command_returns(cordon_as_each_user):
    run = start_ready(cordon_as_each_user, "sh", "-c", FAMILY)
    sandbox = watch_sandbox(run.pid)
    run.communicate("\n", timeout=30)
    assert all_end(sandbox, 0) and run.returncode == 0


def test_all_dies_with_the_warden(cordon_as_each_user):
    run = start_ready(cordon_as_each_user, "sh", "-c", FAMILY)
    sandbox = watch_sandbox(run.pid)
    run.kill()
    assert all_end(sandbox, 10)


def test_all_dies_with_the_sentry_even_if_the_warden_is_stopped(cordon_as_each_user):
    run = start_ready(cordon_as_each_user, "sh", "-c", FAMILY)
    sandbox = watch_sandbox(run.pid)
    run.send_signal(signal.SIGSTOP)
    os.waitpid(run.pid, os.WUNTRACED)
    os.kill(sentry_of(run.pid), signal.SIGKILL)
    assert all_end(sandbox, 10)
    run.send_signal(signal.SIGCONT)
    assert run.wait(30) == 125
    assert run.stderr.read().startswith("cordon: the sentry was killed")


def test_a_crash_of_the_sentry_is_not_the_programs(cordon_as_each_user):
    if not cordon_as_each_user.unprivileged:
        pytest.skip("the first process of a pid namespace takes only real faults")
    run = start_ready(cordon_as_each_user, "sh", "-c", FAMILY)
    os.kill(sentry_of(run.pid), signal.SIGSEGV)
    assert run.wait(30) == 125
    assert "the sentry crashed (Segmentation fault)" in run.stderr.read()


def test_the_sentry_starts_with_nothing_of_the_callers(cordon_as_each_user):
    with open(cordon_as_each_user.scratch / "stray", "w") as stray:
        script = "(echo ready; read line); true"  # no exec, which would leave a process dying
        run = start_ready(cordon_as_each_user, "sh", "-c", script, pass_fds=[stray.fileno()])
    sentry = sentry_of(run.pid)
    for pid in [sentry, *children(sentry)]:
        status, proc = status_of(pid), Path(f"/proc/{pid}")
        assert (status["NoNewPrivs"], status["Seccomp"], int(status["CapPrm"], 16)) == ("1", "2", 0)
        assert os.getsid(pid) == os.getpgid(pid) == sentry
        own_score = Path("/proc/self/oom_score_adj").read_text()
        assert (proc / "oom_score_adj").read_text() == (own_score if pid == sentry else "1000\n")
        assert (proc / "environ").read_bytes() == b""
        assert stray.name not in [os.readlink(fd) for fd in (proc / "fd").iterdir()]


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1"])
def test_a_signal_reaches_the_program(cordon_once, name):
    number = signal.Signals["SIG" + name]
    script = f"trap 'exit 42' {name}; echo ready; while :; do :; done"
    default = {"preexec_fn": lambda: signal.signal(number, signal.SIG_DFL)}
    handled = start_ready(cordon_once, "sh", "-c", script, **default)
    unhandled = start_ready(cordon_once, "sh", "-c", "echo ready; read line", **default)
    for run in handled, unhandled:
        run.send_signal(number)
    assert (handled.wait(30), unhandled.wait(30)) == (42, 128 + number)


def test_nohup_and_an_ignored_sigchld(cordon_once):
    def ignore():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    run = start_ready(cordon_once, "sh", "-c", FAMILY, preexec_fn=ignore)
    run.send_signal(signal.SIGHUP)
    run.send_signal(signal.SIGTERM)
    assert run.wait(30) == 128 + signal.SIGTERM


@pytest.mark.parametrize("stop", [signal.SIGTSTP, signal.SIGTTIN])
def test_job_control_stops_the_whole_sandbox(cordon_as_each_user, stop):
    run = start_ready(cordon_as_each_user, "sh", "-c", FAMILY + "; echo $line", process_group=0)
    sentry = sentry_of(run.pid)
    run.send_signal(stop)
    assert os.WSTOPSIG(os.waitpid(run.pid, os.WUNTRACED)[1]) == stop
    for pid in [sentry, *children(sentry)]:
        # The signal leaves the queue just before the state changes.
        assert any(status_of(pid)["State"][0] in "TZ" for _ in range(100_000))
    run.send_signal(signal.SIGCONT)
    assert run.communicate("awake\n", timeout=30)[0] == "awake\n"


def test_an_unprivileged_user_gets_namespaces_where_the_host_allows(cordon_as_each_user):
    cordon = cordon_as_each_user
    if cordon.native("unshare", "-Urpnf", "true").returncode:
        pytest.skip("this host has no user namespaces")
    argv = cordon.run_argv("sh", "-c", "stat -c %u /usr; read x")
    argv = [word for word in argv if word != "--docker"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/") as run:
        assert run.stdout.readline() == b"0\n"
        sentry = sentry_of(run.pid)
        for kind in ["pid", "net", "ipc", "uts"]:
            assert os.readlink(f"/proc/{sentry}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")


def test_a_short_soak_leaves_nothing_and_stays_flat():
    sizes = ["--in-a-row=10", "--at-once=20", "--calls=150000"]
    soak = [sys.executable, "-m", "harness.soak", *sizes]
    subprocess.run(soak, cwd=Path(__file__).parents[1], check=True)


def test_without_landlock_only_a_mount_namespace_will_do(cordon_as_each_user):
    cordon = cordon_as_each_user
    (cordon.scratch / "file").write_text("shared")
    no_landlock = refusing(444, errno.ENOSYS)
    result = cordon.run("--workspace", ".", "cat", "file", preexec_fn=no_landlock)
    if cordon.unprivileged or cordon.native("unshare", "-Urm", "true").returncode:
        assert (result.returncode, result.stdout) == (125, "")
        assert "no Landlock" in result.stderr and "user namespaces" in result.stderr
    else:
        assert (result.returncode, result.stdout) == (0, "shared")


def test_pids_are_translated_without_the_kernels_help(cordon_once):
    program = """if 1:
        import threading
        def look():
            print("[stack]" in open("/proc/self/maps").read())
            print(int(open("/proc/thread-self/stat").read().split()[9]) > 0)
        threading.Thread(target=look).start()
    """
    old_kernel = refusing(16, errno.ENOTTY, request=0x8004B706)
    assert cordon_once.output("python3", "-c", program, preexec_fn=old_kernel) == "True\nTrue\n"
