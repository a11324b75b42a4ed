"""Wall 2, attacked from inside by broken_sentry.c. Every target is a decoy of ours."""

import os
import re
import signal
import socket
import stat
import subprocess
from types import SimpleNamespace

import pytest

from harness.driver import ROOT, Cordon
from harness.walls import SECRET, snapshot, with_programs

# What the filter stops, with the number of the first call that it refuses.
KILLED = {
    "write_file": 257,
    "create_file": 257,
    "truncate_file": 257,
    "unlink_file": 87,
    "change_mode": 90,
    "connect_socket": 41,
    "execute": 56,
    "execute_in_place": 59,
    "map_code": 9,
    "signal_by_kill": 62,
    "signal_by_tgkill": 234,
    "signal_by_ownership": 72,
}
# What the filter allows, and Landlock or the namespaces must stop.
CONFINED = ["read_by_path", "read_by_dot_dot", "read_by_link", "read_environment", "reach_memory",
            "watch_by_path"]
# What the descriptors' modes or the warden's checks must stop.
CHECKED = ["write_through_descriptor", "ask_about_process", "ask_about_file"]
NETWORK = ["ask_to_connect", "ask_to_send", "ask_to_bind"]


@pytest.fixture
def scene(stage, request):
    """Decoys, and a cordon with the broken sentry. The parameter says what confines that."""
    wall = getattr(request, "param", "landlock")
    # Docker's refusals take the namespaces away, and the lax warden takes Landlock away.
    user = Cordon(stage, unprivileged=wall in ("landlock", "none"), fast_paths=True)
    programs = {"cordon_sentry": stage.program("tests/security/broken-sentry")}
    if wall in ("namespaces", "none"):
        programs["cordon"] = stage.program("tests/security/lax-warden")
        user.env["TEST_LANDLOCK"] = "absent" if wall == "namespaces" else "ineffective"

    tree = user.scratch / "decoys"
    (tree / "share").mkdir(parents=True)
    (tree / "share/shared-decoy").write_text("shared")
    (tree / "share/link-outside").symlink_to(tree)
    (tree / "decoy").write_text(f"#!/bin/sh\n# {SECRET}\n: > {tree}/ran\n")
    (tree / "decoy").chmod(0o755)
    user.own(tree)

    owner = {"user": user.uid, "group": user.gid}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with socket.create_server(("127.0.0.1", 0)) as server:
        with subprocess.Popen(["cat"], env={"DECOY": SECRET}, **pipes, **owner) as process:
            cordon = with_programs(user, **programs)
            yield SimpleNamespace(cordon=cordon, tree=tree, server=server, process=process)


def attempt(scene, name, filtered=True, path=None, option="-v", mode="", more=(), number=None,
            **streams):
    port = scene.server.getsockname()[1]
    number = number or (port if name in ["connect_socket", *NETWORK] else scene.process.pid)
    words = ["filtered" if filtered else "unfiltered", name, path or scene.tree / "decoy", number]
    options = ["--timeout=20", *more, option, f"{scene.tree}/share{mode}"]
    result = scene.cordon.run(*options, "/bin/true", *words, **streams)
    if "nothing can confine the sentry" in result.stderr:
        pytest.skip("this host cannot raise that form of wall 2")
    return result


@pytest.mark.parametrize("scene", ["both", "landlock", "namespaces"], indirect=True)
def test_a_broken_sentry_harms_no_decoy(scene):
    before = snapshot(scene.tree)
    assert attempt(scene, "read_shared").stdout == "succeeded"

    for name, nr in KILLED.items():
        result = attempt(scene, name)
        assert (result.returncode, result.stdout) == (125, ""), name
        assert f"host syscall {nr}," in result.stderr, name
    for name in CONFINED + CHECKED + NETWORK:
        result = attempt(scene, name)
        assert result.stdout == "refused", (name, result.stderr)
        assert SECRET not in result.stderr

    assert snapshot(scene.tree) == before
    assert scene.process.communicate(b"alive")[0] == b"alive"
    scene.server.setblocking(False)
    with pytest.raises(BlockingIOError):
        scene.server.accept()


@pytest.mark.parametrize("scene", ["both"], indirect=True)
def test_it_gets_half_of_the_users_watches(scene):
    launcher = ["unshare", "-Urm", "sh", "-ec",
                'mount --bind limit /proc/sys/fs/inotify/max_user_watches; exec "$@"', "sh"]
    (scene.cordon.scratch / "limit").write_text("10\n")
    for name in range(20):
        (scene.tree / f"share/{name}").touch()
    if scene.cordon.native(*launcher, "true").returncode:
        pytest.skip("the host grants no mount namespace")
    for count, outcome in (4, "succeeded"), (5, "refused"):
        result = scene.cordon.native(*launcher, *scene.cordon.run_argv(
            "-v", scene.tree / "share", "/bin/true", "filtered", "hoard_watches", "/", count))
        assert result.stdout == outcome, result.stderr


def test_it_can_write_back_only_a_share_that_the_user_made_writable(scene):
    for mode in (":ro", ":cow", ":through"):
        attempt(scene, "offer_changes", path="planted", mode=mode)
        assert (scene.tree / "share/planted").exists() == (mode == ":through")


@pytest.mark.parametrize("scene", ["none"], indirect=True)
def test_with_only_the_filter_it_reads_the_decoys(scene):
    for name in CONFINED:
        if name != "reach_memory" or not yama_restricts():
            assert attempt(scene, name).stdout == "succeeded", name


def yama_restricts():
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope") as scope:
            return int(scope.read()) > 0
    except FileNotFoundError:
        return False


@pytest.mark.parametrize("scene", ["none"], indirect=True)
@pytest.mark.parametrize("name", [name for name in KILLED if name != "execute_in_place"])
def test_without_wall_2_each_attempt_works(scene, name):
    result = attempt(scene, name, filtered=False)
    assert result.stdout == "succeeded", result.stderr
    if name in ("signal_by_kill", "signal_by_tgkill"):
        assert scene.process.wait() == -signal.SIGUSR1


@pytest.mark.parametrize("scene", ["none"], indirect=True)
def test_without_wall_2_it_becomes_another_program(scene):
    result = attempt(scene, "execute_in_place", filtered=False)
    assert (scene.tree / "ran").exists(), result.stderr


@pytest.mark.parametrize("scene", ["none"], indirect=True)
def test_a_warden_that_takes_the_decoy_for_a_guest_kills_it(scene):
    result = attempt(scene, "ask_about_process", env={"TEST_GUEST": str(scene.process.pid)})
    assert result.stdout == "succeeded", result.stderr
    assert scene.process.wait(30) == -signal.SIGKILL


@pytest.mark.parametrize("name", ["ask_to_connect", "ask_to_send"])
def test_only_the_rules_keep_it_from_the_network(scene, name):
    rule = "{}:{}".format(*scene.server.getsockname())
    assert attempt(scene, name, more=["--allow", rule]).stdout == "succeeded"
    assert attempt(scene, name, more=["--allow", rule, "--deny", rule]).stdout == "refused"


@pytest.mark.parametrize("mode", [":rw", ":through"])
def test_forged_changes_stay_in_the_share(scene, mode):
    before = snapshot(scene.tree)
    for way in ["..", "link-outside", scene.tree, "shared-decoy/../.."]:
        for name in "new", "decoy":
            attempt(scene, "offer_changes", path=f"{way}/{name}", mode=mode)
    assert snapshot(scene.tree) == before
    attempt(scene, "offer_changes", path="new", mode=mode)
    assert (scene.tree / "share/new").exists()


def test_it_locks_only_in_its_home_and_only_so_much(scene):
    scene.cordon.env["XDG_DATA_HOME"] = str(data := scene.cordon.scratch / "data")
    files = data / "cordon/homes/a.cordon-home/files"
    files.mkdir(parents=True)
    (files / "own").touch()
    (files / "link-outside").symlink_to(scene.tree)
    (files / "link").symlink_to(scene.tree / "decoy")
    (files / "../turn").touch()
    os.mkfifo(files / "fifo")
    (scene.tree / "decoy").chmod(0o444)
    scene.cordon.own(data)
    before = snapshot(scene.tree)

    def lock(path, name="lock_file", within=files):
        return attempt(scene, name, path=path, mode=":through", more=["--home=a"],
                       number=(within / path).stat().st_ino).stdout
    assert lock("own") == "succeeded"
    assert lock("own", "hoard_locks") == "refused"
    assert lock("shared-decoy", within=scene.tree / "share") == "refused"
    for path in ("..", "../turn", "link", "link-outside/decoy", "fifo", scene.tree / "decoy",
                 os.path.relpath(scene.tree / "decoy", files)):
        assert lock(path) == "refused", path
    assert snapshot(scene.tree) == before


@pytest.mark.parametrize("scene", ["both"], indirect=True)
def test_naming_a_program_does_not_yield_its_cached_code(scene):
    program = os.path.realpath("/lib64/ld-linux-x86-64.so.2")
    result = attempt(scene, "ask_for_cached_image", path=program)
    assert result.stdout == "refused", result.stderr


@pytest.mark.parametrize("scene", ["landlock", "namespaces"], indirect=True)
def test_a_directory_as_stdin_leads_nowhere(scene):
    directory = os.open(scene.tree, os.O_RDONLY)
    result = attempt(scene, "read_by_stdin", stdin=directory)
    os.close(directory)
    assert result.stdout == "refused" or "a standard stream is a directory" in result.stderr


@pytest.mark.parametrize("scene", ["both", "namespaces"], indirect=True)
def test_a_device_in_a_strangers_root_stays_shut(scene):
    try:
        os.mknod(scene.tree / "share/device", stat.S_IFCHR | 0o444, os.stat("/dev/zero").st_rdev)
        (scene.tree / "share/device").open("rb").close()
    except PermissionError:
        pytest.skip("no device can be made here")
    assert attempt(scene, "read_shared", option="--rootfs").stdout == "succeeded"
    assert attempt(scene, "read_device", option="--rootfs").stdout == "refused"


def test_its_messages_cannot_drive_the_terminal(scene):
    stderr = attempt(scene, "forge_message", more=["--trace"]).stderr
    assert "two" in stderr
    assert "\033" not in stderr and "\a" not in stderr


def test_its_crash_ends_the_run_with_a_message(scene):
    result = attempt(scene, "crash")
    assert result.returncode == 125
    assert result.stderr.startswith("cordon: ") and "sentry" in result.stderr


REQUESTS = re.findall(r"^    REQUEST_(\w+),", (ROOT / "abi/warden/link.h").read_text(), re.M)
STAGE, OPTIONS = "at this stage", "with these options"


def request(scene, kind, word=0, size=0, with_fd=0, how="send_request", more=()):
    number = REQUESTS.index(kind) if kind in REQUESTS else kind
    return attempt(scene, how, path=f"{number},{word},{size},{with_fd}", mode=":ro", more=more)


def test_a_bad_request_ends_the_run(scene):
    for fault, arguments in [
        ("unknown", (len(REQUESTS),)),
        ("unknown", ("OOM", 99, 4)),
        ("unknown", ("NOTICE", 0, 65537)),
        ("malformed", ("KILL", 0, 3)),
        ("malformed", ("THAWED_TIME", 0, 1)),
        ("malformed", ("NOTICE", 0, 1, 1)),
        ("malformed", ("STDIO", 99, 8)),
        ("malformed", ("SPILL", 1, 24)),
        (OPTIONS, ("SPILL", 0, 4, 0, "send_request", ["--spill=off"])),
        (STAGE, ("RUNNING",)),
        (STAGE, ("TERMINAL", 0, 52)),
        (STAGE, ("UNSUPPORTED", 0, 40)),
        (STAGE, ("REWRITE", 0, 0, 1, "send_request_when_ending")),
        (OPTIONS, ("TRACE", 0, 1)),
        (OPTIONS, ("LIVE", 0, 1)),
        (OPTIONS, ("SSH", 0, 4)),
        (OPTIONS, ("MEND_PACK", 0, 4)),
        (OPTIONS, ("TERMINAL", 1, 52)),
        (OPTIONS, ("TERMINAL", 4, 52)),
        (OPTIONS, ("OVERSIGHT", 1, 24)),
    ]:
        result = request(scene, *arguments)
        assert result.returncode == 125, arguments
        assert "the sentry sent a request" in result.stderr and fault in result.stderr, arguments
    assert request(scene, "NOTICE", 0, 1).returncode == 0
    assert request(scene, "TRACE", 0, 1, more=["--trace"]).returncode == 0


def test_a_broken_sentry_cannot_fill_the_disk(scene):
    assert attempt(scene, "flood_spill", more=["--disk=1g"]).stdout == "succeeded"
    assert attempt(scene, "hoard_spill", more=["--disk=1g"]).stdout == "succeeded"
    assert attempt(scene, "hoard_spill", more=["--disk=12m"]).stdout == "refused"
    result = attempt(scene, "flood_spill", more=["--disk=8m"])
    assert (result.returncode, result.stdout) == (125, "")
    assert "files on the disk have outgrown --disk 8m" in result.stderr


def test_a_bad_request_does_not_cost_the_guests_work(cordon):
    rude = with_programs(cordon, cordon_sentry=cordon.stage.program("tests/security/rude-sentry"))
    share = cordon.scratch / "share"
    share.mkdir()
    cordon.own(share)
    script = "echo work > /share/made; cat missing; sleep 60"
    result = rude.run("-v", f"{share}:/share:rw", "sh", "-c", script)
    assert result.returncode == 125 and "the sentry sent a request" in result.stderr
    for kept in re.findall(r"cordon apply (\S+)", result.stderr):
        subprocess.run([cordon.stage.cordon, "apply", kept, share], env=cordon.env, check=True)
    assert (share / "made").read_text() == "work\n", result.stderr
