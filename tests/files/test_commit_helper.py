"""cordon-commit is started only when needed, and the warden and the guests do not wait for it."""

import os
import resource
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from subprocess import Popen

import pytest

from harness.driver import TIMEOUT, Cordon
from harness.endings import apply_kept
from harness.trees import texts
from harness.walls import children, is_commit_helper, read_proc, with_programs
from test_changes import own_state, sh, workspace  # noqa: F401


def test_a_run_with_nothing_to_write_starts_none(cordon_once: Cordon) -> None:
    cordon = with_programs(cordon_once, cordon_commit=Path("/bin/false").resolve())
    work = workspace(cordon, {"file": "old"})
    for options in (["--commit"], ["--diff"]):
        result = sh(cordon, work, "cat file", *options)
        assert (result.returncode, result.stderr) == (0, ""), options
    for mode in "", ":rw", ":through":
        result = cordon.run("-v", f"{work}:/v{mode}", "cat", "/v/file")
        assert (result.returncode, result.stderr) == (0, ""), mode
    assert "cordon-commit" not in sh(cordon, work, "echo new > file").stderr

    result = sh(cordon, work, "echo new > file", "--commit")
    assert result.returncode == 125 and "cordon-commit" in result.stderr


@pytest.mark.parametrize("fate", [signal.SIGCONT, signal.SIGKILL], ids=["continued", "killed"])
def test_the_sandbox_goes_on_while_a_commit_is_stuck(cordon_once: Cordon, fate: int) -> None:
    work = workspace(cordon_once, {})
    guest = cordon_once.start("--timeout=60", "-v", f"{work}:/v:through", "sh", "-c", """
        echo one > /v/one; sync /v/one; echo started; read go
        trap 'echo signalled; signalled=1' USR1
        (echo two > /v/two; sync /v/two) &
        echo waiting; until [ "$signalled" ]; do sleep 0.01; done
        read go; wait; echo three > /v/three""")
    assert guest.stdout.readline() == "started\n"
    (helper,) = filter(is_commit_helper, children(guest.pid))
    guest.stdin.write("\n")
    os.kill(helper, signal.SIGSTOP)
    guest.stdin.flush()
    assert guest.stdout.readline() == "waiting\n"
    guest.send_signal(signal.SIGUSR1)
    assert guest.stdout.readline() == "signalled\n"
    assert "two" not in texts(work)
    os.kill(helper, fate)
    guest.communicate("\n", TIMEOUT)
    assert guest.returncode == 0
    assert texts(work) == {"one": "one\n", "two": "two\n", "three": "three\n"}


def start_with_helper(cordon: Cordon, work: Path, script: str) -> tuple[Popen[str], int]:
    """A run that has a helper by now, and that runs the script and ends once it is given a line."""
    guest = cordon.start("--workspace", work, "--commit", "-v",
                         f"{workspace(cordon, {}, 'through')}:/v:through", "sh", "-c",
                         f"touch /v/one; sync /v/one; echo started; read go; {script}")
    assert guest.stdout.readline() == "started\n"
    (helper,) = filter(is_commit_helper, children(guest.pid))
    return guest, helper


def test_work_is_kept_though_the_broker_has_died(cordon_once: Cordon) -> None:
    work = workspace(cordon_once, {})
    guest, helper = start_with_helper(cordon_once, work, "printf new > file; exit 1")
    (broker,) = children(helper)
    os.kill(broker, signal.SIGKILL)
    guest.communicate("\n", TIMEOUT)
    apply_kept(cordon_once, work)
    assert texts(work) == {"file": "new"}


@pytest.mark.parametrize("count, size", [(1, 5 << 20), *((200 * n, 1) for n in range(1, 6))])
def test_work_is_written_or_kept_though_the_helper_runs_out_of_memory(
        cordon_once: Cordon, count: int, size: int) -> None:
    work = workspace(cordon_once, {})
    guest, helper = start_with_helper(
        cordon_once, work, f"yes | tr -d '\\n' | head -c {size} | tee $(seq {count}) > /dev/null")
    mapped = int(read_proc(f"/proc/{helper}/statm").split()[0]) * resource.getpagesize()
    resource.prlimit(helper, resource.RLIMIT_AS, (mapped + (256 << 10),) * 2)
    guest.communicate("\n", TIMEOUT)
    if guest.returncode:
        apply_kept(cordon_once, work)
    assert texts(work) == {str(n + 1): "y" * size for n in range(count)}


def kill_when(helper: int, has_begun: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not has_begun():
        assert time.monotonic() < deadline
    with suppress(ProcessLookupError):  # it was quicker
        os.kill(helper, signal.SIGKILL)


# An unsent change to x.git makes a :through volume gather changes, as it does while git is at work.
BATCH = """import os
git = open("x.git", "w")
os.fsync(top := os.open(".", os.O_RDONLY))
input("\\n")
with open("log", "a") as log:
    log.write("new")
for old, new in "su", "ts", "ut":
    os.rename(old, new)
for n in range(1000):
    os.mkdir(f"m{n}")
    os.mknod(f"m{n}/file")
os.fsync(top)"""


@pytest.mark.parametrize("sign", ["m0", "m0/file"], ids=["in mid-rename", "after an append"])
def test_a_new_helper_finishes_the_batch_of_one_that_was_killed(cordon_once: Cordon,
                                                                sign: str) -> None:
    work = workspace(cordon_once, {"log": "old ", "s/a": "1", "t/b": "2"})
    guest = cordon_once.start("-v", f"{work}:/v:through", "-w/v", "/usr/bin/python3", "-ISc", BATCH)
    assert guest.stdout.readline() == "\n"
    (helper,) = filter(is_commit_helper, children(guest.pid))
    print(file=guest.stdin, flush=True)
    kill_when(helper, (work / sign).exists)
    _, said = guest.communicate(timeout=TIMEOUT)
    assert guest.returncode == 0, said
    assert {path: text for path, text in texts(work).items() if text} == {
        "log": "old new", "t/a": "1", "s/b": "2"}
    assert len(texts(work)) == 1004


@pytest.mark.parametrize("script, after", [
    ("mv c d; mv b c; printf 5 >> d", {"c": "1", "d": "25", "s/a": "3", "t/a": "4"}),
    ("mv s u; rm u/a; mkdir s; printf 5 > s/a", {"b": "1", "c": "2", "s/a": "5", "t/a": "4"})],
    ids=["a file", "a directory"])
def test_a_second_try_knows_that_what_was_moved_has_left_its_name_to_another(
        cordon_once: Cordon, script: str, after: dict[str, str]) -> None:
    work = workspace(cordon_once, {"b": "1", "c": "2", "s/a": "3", "t/a": "4"})
    guest, helper = start_with_helper(cordon_once, work, script + "; touch $(seq -f m%g 2000)")
    print(file=guest.stdin, flush=True)
    kill_when(helper, (work / "m1").exists)
    guest.communicate(timeout=TIMEOUT)
    if guest.returncode:
        apply_kept(cordon_once, work)
    assert {path: text for path, text in texts(work).items() if text} == after
