"""No work is lost, however a run ends; and `cordon kept`."""

import fcntl
import os
import shlex
import signal
import socket
import stat
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

from harness.driver import TIMEOUT, Cordon
from harness.endings import Ending, Run, apply_kept, endings, fill_stderr, kept_for, typing
from harness.live import eventually
from harness.trees import texts
from harness.walls import with_programs
from test_changes import advice, kept_sets, own_state, sh, workspace  # noqa: F401

FAILS = "echo new > file; exit 1"


def with_mounts(cordon: Cordon, sizes: dict[object, str], script: str
                ) -> subprocess.CompletedProcess[str]:
    """Runs a script, in which `cordon` works, with a tmpfs of its own at each of these paths."""
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    mounts = "".join(f"mkdir -p {path}; mount -t tmpfs -o size={size} none {path}; "
                     for path, size in sizes.items())
    path = f"{cordon.stage.directory}:{cordon.env['PATH']}"
    return cordon.native("unshare", "-rm", "sh", "-ec", mounts + script, env={"PATH": path})


@pytest.mark.parametrize("ending", endings(), ids=str)
def test_work_is_written_or_kept_however_the_run_ends(cordon_once, ending):
    cordon = cordon_once
    work, rw, plain, copy = (workspace(cordon, {"gone": "old"}, name)
                             for name in ("work", "rw", "plain", "copy"))
    run = Run(cordon, ending, "--workspace", work, "--commit", "--save-changes=layer.tar",
              "-v", f"{rw}:/rw:rw", "-v", f"{plain}:/plain")
    run.sh("for dir in . /rw /plain; do rm $dir/gone; printf new > $dir/file; done")
    assert ending.status in (run.end(), None), run.said()

    new, old = {"file": "new"}, {"gone": "old"}
    assert (texts(work), texts(rw), texts(plain)) == (new if ending.commits else old, new, old)
    assert len(kept_sets(cordon)) == 2 - ending.commits
    apply_kept(cordon, work)
    apply_kept(cordon, plain)
    assert cordon.command("apply", "layer.tar", copy).returncode == 0
    assert texts(work) == texts(plain) == texts(copy) == new and not kept_sets(cordon)


def test_the_message_gives_the_command_and_the_file_is_private(cordon_as_each_user):
    cordon = cordon_as_each_user
    work = workspace(cordon, {}, "my work")
    assert sh(cordon, work, "exit 1", "--commit").stderr == "" and not kept_sets(cordon)
    result = sh(cordon, work, FAILS, "--commit", "--quiet", umask=0)
    (kept,) = kept_sets(cordon)
    assert result.returncode == 1 and stat.S_IMODE(kept.stat().st_mode) == 0o600
    assert [advice(result.stderr)] == kept_for(cordon, work) == [["apply", str(kept), str(work)]]


def test_work_is_on_disk_before_cordon_waits_for_stderr(cordon_once):
    work = workspace(cordon_once, {})
    run = Run(cordon_once, Ending("stuck", typing(""), None, stderr="pipe"),
              "--workspace", work, "--commit", "--diff")
    run.sh("echo new > file")
    fill_stderr(run)
    run.type("exit 1")
    eventually(lambda: kept_sets(cordon_once))
    run.process.kill()
    run.process.wait()
    apply_kept(cordon_once, work)
    assert texts(work) == {"file": "new\n"}


def test_output_that_nobody_reads_does_not_hold_the_work_back(cordon_once):
    work = workspace(cordon_once, {})
    ours, theirs = socket.socketpair()
    with ours, theirs:
        guest = cordon_once.start("-v", f"{work}:/v:rw", "sh", "-c",
                                  "echo new > /v/file; exec head -c 9M /dev/zero", stdout=theirs)
        ours.recv(1)
        eventually(lambda: guest.terminate() or guest.poll() is not None)
    assert texts(work) == {"file": "new\n"}


def test_an_audit_log_that_fails_ends_the_run_but_loses_nothing(cordon_once):
    work = workspace(cordon_once, {})
    reader, writer = os.pipe()
    guest = cordon_once.start("--workspace", work, "--commit", f"--audit=/dev/fd/{writer}", "sh",
                              "-c", "echo new > file; echo; read go; sleep 60", pass_fds=[writer])
    guest.stdout.readline()
    os.close(reader)
    os.close(writer)
    stderr = guest.communicate("\n")[1]
    assert guest.returncode == 125 and "the run was ended" in stderr
    apply_kept(cordon_once, work)
    assert texts(work) == {"file": "new\n"}


def test_a_sentry_that_never_hands_over_cannot_hold_the_warden(cordon_once):
    sentry = cordon_once.stage.program("tests/security/stalling-sentry")
    result = sh(with_programs(cordon_once, cordon_sentry=sentry), workspace(cordon_once, {}),
                "sleep 600", "--commit", "--timeout=1ms")
    assert result.returncode == 125 and "before it could hand over" in result.stderr


def test_a_stop_during_set_up_keeps_and_does_not_commit(cordon_once):
    work, signal_box = workspace(cordon_once, {}), workspace(cordon_once, {}, "signal")
    warden = cordon_once.spawn(cordon_once.argv(
        "start", "--foreground", "--socket=./box", "--workspace", work, "--commit",
        "-v", f"{signal_box}:/s:through", "--setup", "echo new > file; touch /s/up; sleep 600"))
    eventually((signal_box / "up").exists)
    warden.send_signal(signal.SIGTERM)
    warden.wait(TIMEOUT)
    assert not texts(work)
    apply_kept(cordon_once, work)
    assert texts(work) == {"file": "new\n"}


@pytest.mark.parametrize("words, status", [
    (["./absent"], 127), (["./text"], 126), (["--bogus", "true"], 125),
    (["-w", "text/x", "true"], 125), (["--setup=false", "true"], 125),
    (["--setup=sleep 600", "--timeout=1ms", "true"], 124)])
def test_a_run_that_never_started_replaces_no_layer(cordon_once, words, status):
    work, layer = workspace(cordon_once, {"text": ""}), cordon_once.scratch / "layer.tar"
    layer.write_text("earlier")
    result = cordon_once.run("--workspace", work, "--save-changes", layer, *words)
    assert (result.returncode, layer.read_text()) == (status, "earlier"), result.stderr
    assert not kept_sets(cordon_once)


@pytest.mark.parametrize("limit", ["0.0001", "0.003", "0.2"])
def test_a_run_that_is_cut_off_before_any_change_replaces_no_layer(cordon_once, limit):
    work, layer = workspace(cordon_once, {}), cordon_once.scratch / "layer.tar"
    layer.write_text("earlier")
    result = cordon_once.run("--workspace", work, "--save-changes", layer, "--timeout", limit,
                             "sleep", "60")
    assert (result.returncode, layer.read_text()) == (124, "earlier"), result.stderr


@pytest.mark.parametrize("share", ["--workspace=work", "-u0"])
def test_what_a_failed_setup_did_is_saved_or_else_kept(cordon_once, share):
    cordon = cordon_once
    workspace(cordon, {})
    for name in ("first", "second"):
        result = cordon.run(share, "--save-changes=l.tar", f"--setup=echo > {name}; false", "true")
        assert result.returncode == 125
    with tarfile.open(cordon.scratch / "l.tar") as layer:
        assert os.path.basename(layer.getnames()[-1]) == "first"
    (kept,) = kept_sets(cordon)
    assert str(kept) in result.stderr and str(kept) in cordon.command("kept").stdout
    if share == "-u0":
        assert cordon.output("-u0", "--layer", kept, "ls", "second") == "second\n"
    else:
        assert cordon.command("diff", kept, "work").stdout == "A second\n"


def test_a_layer_that_cannot_be_written_is_kept(cordon_once):
    work = workspace(cordon_once, {})
    result = sh(cordon_once, work, "echo new > file", "--save-changes=/dev/full")
    assert result.returncode == 125 and cordon_once.command(*advice(result.stderr)).returncode == 0
    assert texts(work) == {"file": "new\n"}


def test_a_volume_with_no_mode_keeps_what_is_small(cordon_as_each_user):
    cordon = cordon_as_each_user
    work = workspace(cordon, {"file": "old"})

    def run(spec: str, script: str) -> str:
        result = cordon.run("-v", spec, "sh", "-ec", script)
        assert result.returncode == 0
        return result.stderr

    assert run(f"{work}:/v", "cat /v/file; touch /v/tmp; rm /v/tmp") == ""
    assert "threw away" in run(f"{work}:/v:cow", "rm /v/file")
    assert "over 100 MiB" in run(f"{work}:/v", "yes | head -c 101M > /v/big")
    assert not kept_sets(cordon)
    (line,) = run(f"{work}/file:/f", "printf new > /f").splitlines()
    assert texts(work) == {"file": "old"} and cordon.command(*advice(line)).returncode == 0
    assert texts(work) == {"file": "new"}


def test_a_volume_that_is_only_read_leaves_no_state_directory(cordon_once):
    cordon_once.output("-v", f"{workspace(cordon_once, {'file': ''})}:/v", "cat", "/v/file")
    assert not (cordon_once.scratch / "state").exists()


@pytest.mark.parametrize("state, place", [("64k", "spare"), ("9m", "state"), ("6m,ro", "spare")])
def test_a_state_directory_with_little_or_no_room_loses_nothing(cordon_once, state, place):
    work = workspace(cordon_once, {})
    result = with_mounts(cordon_once, {"state": state, "spare": "64m"}, """
        export TMPDIR=$PWD/spare
        ! cordon run --workspace work --commit sh -c 'yes | head -c 6M > big; exit 1'
        line=$(cordon kept | grep $PWD/work); echo "$line"; cordon ${line#* cordon }""")
    assert result.returncode == 0 and f"{cordon_once.scratch}/{place}/" in result.stdout, result
    assert texts(work) == {"big": "y\n" * (3 << 20)}


def test_a_commit_needs_no_room_but_the_targets(cordon_once):
    work = workspace(cordon_once, {})
    result = with_mounts(cordon_once, dict.fromkeys(["state", "/var/tmp", "/dev/shm"], "4k"), """
        mount --rbind $PWD $PWD; mount --rbind /tmp /tmp; mount -o remount,bind,ro /tmp; cd $PWD
        cordon run --workspace work --commit sh -c 'yes | head -c 6M > run'
        cordon start --socket ./box --die-with $$ --workspace work
        cordon exec ./box cp run live; cordon commit ./box; cordon stop ./box""")
    assert result.returncode == 0 and "cannot keep a copy" in result.stderr, result.stderr
    assert [len(text) for text in texts(work).values()] == [6 << 20] * 2


def test_what_a_full_target_refuses_is_kept(cordon_once):
    result = with_mounts(cordon_once, {"work": "1m"}, """
        ! cordon run --workspace work --commit sh -c 'yes | head -c 3M > big; echo > small'
        ls work; mount -o remount,size=9m work
        cordon apply state/cordon/* work; wc -c < work/big""")
    assert result.stdout == f"small\n{3 << 20}\n", result.stderr


def test_what_a_full_through_volume_refuses_is_kept_and_written_once(cordon_once):
    result = with_mounts(cordon_once, {"work": "1m"}, """
        echo 0 > work/log
        ! cordon run -v $PWD/work:/v:through sh -c 'seq 500000 >> /v/log'
        mount -o remount,size=2m work; ! cordon apply state/cordon/* work
        mount -o remount,size=9m work; cordon apply state/cordon/* work
        seq 0 500000 | cmp - work/log""")
    assert result.returncode == 0 and result.stderr.count("is kept") == 2, result


@pytest.mark.parametrize("then", ["mv a b", "rm a; cp /tmp/copy b"])
def test_a_write_that_a_full_volume_broke_off_is_not_taken_for_the_hosts(cordon_once, then):
    result = with_mounts(cordon_once, {"work": "1m"}, f"""
        touch work/a
        ! cordon run -v $PWD/work:/v:through -w /v sh -c '
            seq 500000 | tee /tmp/copy >> a; sync; {then}; sync
            ls; cmp b /tmp/copy && echo same'""")
    assert result.stdout == "b\nsame\n" and "after the sandbox" not in result.stderr, result


def test_a_commit_that_a_full_disk_broke_off_is_finished_by_the_next(cordon_once):
    result = with_mounts(cordon_once, {"work": "1m"}, """
        echo old > work/a
        cordon start --socket ./box --die-with $$ --workspace work > /dev/null
        cordon exec ./box sh -c 'mv a b; seq 500000 > a'; ! cordon commit ./box
        mount -o remount,size=9m work; cordon commit ./box; cordon stop ./box
        seq 500000 | cmp - work/a; cat work/b""")
    assert (result.returncode, result.stdout) == (0, "old\n"), result.stderr


def keep(cordon: Cordon, *options: object) -> tuple[Path, str]:
    stderr = cordon.run(*options, "sh", "-c", FAILS).stderr
    return Path(advice(stderr)[1]), stderr


def age(path: Path, days: float) -> Path:
    os.utime(path, (time.time() - days * 86400,) * 2)
    return path


def inflate(path: Path, size: int) -> Path:
    """With a hole in the middle."""
    whole, times = path.read_bytes(), (0, path.stat().st_mtime)
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), whole, size - len(whole))
    os.utime(path, times)
    return path


def test_what_is_kept_is_bounded_in_age_and_size(cordon_once):
    cordon, work = cordon_once, workspace(cordon_once, {})
    asked, volume = ["--workspace", work, "--commit"], ["-v", work, "-w", work]
    old, busy, small, big, bigger = (keep(cordon, *asked)[0] for _ in range(5))
    only_volume = inflate(age(keep(cordon, *volume)[0], 99), 5 << 30)
    for days, path in enumerate([inflate(bigger, 3 << 29), inflate(big, 1 << 30), small], 1):
        age(path, days)
    with open(age(busy, 40)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        age(old, 31)
        newest, stderr = keep(cordon, *asked)
    assert stderr.count(f"removed changes that were kept for {work}") == 2
    assert [Path(words[1]) for words in kept_for(cordon, work)] == [
        newest, bigger, small, busy, only_volume]


def test_prune_removes_only_the_users_kept_files_that_are_not_in_use(cordon_once):
    work = workspace(cordon_once, {})
    idle, busy = (keep(cordon_once, "--workspace", work, "--commit")[0] for _ in range(2))
    other = idle.with_name("notes.changes")
    other.write_text("")
    link = idle.with_name("link-00000000-0000000000000000.changes")
    link.symlink_to(other)
    result = with_mounts(cordon_once, {"/var/tmp": "1m", "/dev/shm": "1m"},
                         f"flock {shlex.quote(str(busy))} cordon kept --prune")
    assert (result.returncode, result.stdout) == (0, f"removed {idle}\n")
    assert set(kept_sets(cordon_once)) == {busy, other, link}


def test_a_set_that_names_no_directory_is_listed_applied_and_never_evicted(cordon_once):
    """As release 0.1.0 kept them."""
    cordon, work = cordon_once, workspace(cordon_once, {})
    first = keep(cordon, "--workspace", work, "--commit")[0]
    first.write_bytes(first.read_bytes().rpartition(bytes(work))[0])
    age(first, 400)
    keep(cordon, "--workspace", work, "--commit")[0].unlink()
    assert f"cordon apply {first} DIR\n" in cordon.command("kept", cwd="/").stdout
    assert f"cordon apply {first} {work}\n" in cordon.command("kept", cwd=work).stdout
    apply_kept(cordon, work)
    assert texts(work) == {"file": "new\n"}
