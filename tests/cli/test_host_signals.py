"""Guests cannot tell that the sandbox was stopped, or that the host killed one of cordon's own."""

import os
import signal
import time
from pathlib import Path

import pytest

from harness.engines import wait_until
from harness.walls import children, read_proc, sentry_of

EACH_LINE = "echo ready; while read line; do eval \"$line\"; echo $?; done"


def start_ready(cordon, *args, **options):
    run = cordon.start(*args, **options)
    assert run.stdout.readline() == "ready\n"
    return run


def ask(run, line):
    print(line, file=run.stdin, flush=True)
    return run.stdout.readline().strip()


@pytest.mark.parametrize("limit", [64, 4096])
def test_children_are_made_however_often_the_sandbox_is_stopped(cordon_as_each_user, limit):
    cordon = cordon_as_each_user
    run = start_ready(cordon, "--pids-limit", limit, cordon.stage.program("tests/breed"))
    group = sentry_of(run.pid)
    for turn in range(1000):
        os.killpg(group, signal.SIGSTOP)
        time.sleep(turn % 2 / 5000)
        os.killpg(group, signal.SIGCONT)
        time.sleep(turn % 7 / 5000)
    assert (run.communicate(timeout=60)[1], run.returncode) == ("", 0)


def test_children_are_made_under_a_fraction_of_a_processor(cordon_once):
    run = start_ready(cordon_once, "--cpus", "0.3", cordon_once.stage.program("tests/breed"))
    time.sleep(1)
    assert (run.communicate(timeout=60)[1], run.returncode) == ("", 0)


def test_a_long_stop_does_not_use_up_the_wait_for_a_child(cordon_once):
    """A thread's birth is waited for two seconds. Some of these runs are stopped during one."""
    breed = cordon_once.stage.program("tests/breed")
    runs = []
    for _ in range(6):
        runs.append(start_ready(cordon_once, breed, process_group=0))
        time.sleep(0.03)
        runs[-1].send_signal(signal.SIGTSTP)
        os.waitpid(runs[-1].pid, os.WUNTRACED)
    time.sleep(2.1)
    for run in runs:
        run.send_signal(signal.SIGCONT)
        assert (run.communicate(timeout=60)[1], run.returncode) == ("", 0)


def helpers_of(run):
    """The zygote, and then the templates and blanks: the processes that have no program."""
    return [pid for pid in children(sentry_of(run.pid))
            if "libc.so" not in read_proc(f"/proc/{pid}/maps")]


def kill_and_wait(pids):
    for pid in pids:
        try:
            os.kill(pid, signal.SIGKILL)
        except ProcessLookupError:
            pass  # a blank leaves when its template is killed
    wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids), "they are reaped")


def test_killed_templates_and_blanks_are_replaced(cordon_as_each_user):
    run = start_ready(cordon_as_each_user, "--fast-paths=off", "sh", "-c", EACH_LINE)
    for _ in range(20):
        assert ask(run, "/bin/true") == "0"
        kill_and_wait(helpers_of(run)[1:])
    assert ask(run, "/bin/true | /bin/true | /bin/true") == "0"
    assert (run.communicate(timeout=60)[1], run.returncode) == ("", 0)


def test_an_exec_does_not_wait_for_a_template_that_will_never_come(cordon_once):
    run = start_ready(cordon_once, "--fast-paths=off", "sh", "-c", EACH_LINE)
    zygote, *others = helpers_of(run)
    kill_and_wait(others)
    os.kill(zygote, signal.SIGSTOP)
    wait_until(lambda: "State:\tT" in read_proc(f"/proc/{zygote}/status"), "it has stopped")
    print("(exec /bin/true)", file=run.stdin, flush=True)
    asked = f"SigPnd:\t{1 << (signal.SIGURG - 1):016x}"
    wait_until(lambda: asked in read_proc(f"/proc/{zygote}/status"), "a template is asked for")
    kill_and_wait([zygote])
    assert run.communicate(timeout=60)[0] == "137\n"


def test_programs_start_without_the_zygote_and_go_on_without_any_template(cordon_once):
    run = start_ready(cordon_once, "--fast-paths=off", "sh", "-c", EACH_LINE)
    kill_and_wait(helpers_of(run)[:1])
    assert ask(run, "/bin/true | /bin/true | /bin/true") == "0"
    while helpers := helpers_of(run):
        kill_and_wait(helpers)
    assert ask(run, "/bin/true") == "137"
    assert ask(run, "(:)") == "0"
    assert "cannot start a program" in run.communicate(timeout=60)[1]
    assert run.returncode == 0
