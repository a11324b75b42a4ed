"""The layers of the file system: what the guest sees of the host, and what the host never sees."""

import os
import resource
import shutil
import socket
import textwrap
from pathlib import Path

import pytest

SHUFFLE = (Path(__file__).parents[1] / "harness/shuffle.py").read_text()


def shuffle(seed, count):
    return "python3", "-SIc", SHUFFLE, str(seed), str(count)


def in_workspace(cordon, script, *options, **arguments):
    """The output of a shell script, its errors included, with `scratch` as the workspace."""
    cordon.own(cordon.scratch)
    return cordon.output("--workspace", ".", *options, "sh", "-c", f"exec 2>&1; {script}",
                         **arguments)


def host_state(tree):
    return {path: (info.st_mode, info.st_size, info.st_ctime_ns)
            for path in [tree, *tree.rglob("*")] for info in [path.lstat()]}


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


@pytest.mark.parametrize("seed", range(2))
def test_random_operations_in_memory_match_linux(cordon, seed):
    expected = cordon.native(*shuffle(seed, 3000))
    assert expected.returncode == 0, expected.stderr
    assert cordon.output("-w", "/tmp", *shuffle(seed, 3000)) == expected.stdout


@pytest.mark.parametrize("seed", range(12))
def test_random_operations_over_the_host_match_linux(cordon_once, seed):
    cordon = cordon_once
    assert cordon.native(*shuffle(-1 - seed, 1500)).returncode == 0
    before = host_state(cordon.scratch)

    inside = cordon.output("--workspace", ".", *shuffle(seed, 600))

    assert host_state(cordon.scratch) == before
    assert inside == cordon.native(*shuffle(seed, 600)).stdout


def test_a_host_file_keeps_its_identity_through_copy_up(cordon):
    file = cordon.scratch / "file"
    file.write_text("host\n")
    os.link(file, cordon.scratch / "twin")
    info = file.stat()

    output = in_workspace(cordon, "stat -c '%i %s %.9Y' file; echo guest >> file; mv file moved;"
                                  "stat -c '%i %h' moved; cat twin")

    mtime = f"{info.st_mtime_ns // 10**9}.{info.st_mtime_ns % 10**9:09}"
    assert output == f"{info.st_ino} 5 {mtime}\n{info.st_ino} 2\nhost\nguest\n"


def test_only_a_write_copies_data(cordon_once):
    (cordon_once.scratch / "large").write_bytes(b"x" * (4 << 20))
    script = ("chmod 600 large && touch large && ln large other && mv large moved && wc -c < moved;"
              "echo x | tee -a moved > /dev/null; wc -c < moved; echo new > moved; cat other")

    assert in_workspace(cordon_once, script, "--disk", "1m").splitlines() == [
        "4194304", "tee: moved: No space left on device", "4194304", "new"]


def test_the_users_edits_reach_a_running_sandbox(cordon):
    tree = cordon.scratch
    for name in ["grown", "replaced", "removed", "guests", "emptied/old", "kept/old"]:
        (tree / name).parent.mkdir(exist_ok=True)
        (tree / name).write_text("old\n")
    cordon.own(tree)
    guest = cordon.start("--workspace", ".", "sh", "-c",
                         "echo guest > guests; echo guest > kept/new; grep -rq x .; test -e added;"
                         "echo ready; read _; grep -r '' | sort; test -e removed || ls -d */")
    assert guest.stdout.readline() == "ready\n"

    for name in ["grown", "guests", "added", "saved"]:
        (tree / name).write_text("edited\n")
    (tree / "saved").rename(tree / "replaced")
    (tree / "removed").unlink()
    shutil.rmtree(tree / "emptied")
    shutil.rmtree(tree / "kept")

    assert guest.communicate("\n", timeout=60)[0].split() == [
        "added:edited", "grown:edited", "guests:guest", "kept/new:guest",
        "replaced:edited", "kept/"]


def test_a_program_that_polls_sees_the_users_edits(cordon):
    log = cordon.scratch / "log"
    log.write_text("old")
    cordon.own(cordon.scratch)
    script = textwrap.dedent("""
        import os
        fd = os.open("log", os.O_RDONLY)
        def look():
            return os.path.exists("added"), os.stat("log").st_size, os.pread(fd, 9, 3)
        for _ in range(100):
            look()
        print("ready", flush=True)
        while look() != (True, 6, b"new"):
            pass
    """)
    guest = cordon.start("--workspace", ".", "python3", "-SIc", script)
    assert guest.stdout.readline() == "ready\n"

    with log.open("a") as file:
        file.write("new")
    (cordon.scratch / "added").touch()

    assert guest.wait(timeout=30) == 0


def test_the_hosts_special_files_are_not_shown(cordon_as_each_user):
    cordon = cordon_as_each_user
    os.mkfifo(cordon.scratch / "fifo")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(cordon.scratch / "socket"))
    (cordon.scratch / "file").touch()

    assert in_workspace(cordon, "ls; test -e fifo || test -e socket || echo no") == "file\nno\n"


def test_a_host_link_leads_into_the_guests_tree(cordon_as_each_user):
    cordon = cordon_as_each_user
    shared = cordon.scratch / "shared"
    shared.mkdir()
    (cordon.scratch / "decoy").write_text("secret")
    (shared / "relative").symlink_to("../decoy")
    (shared / "absolute").symlink_to(cordon.scratch / "decoy")

    result = cordon.run("--workspace", cordon.own(shared),
                        "cat", "relative", "absolute", "../decoy")

    assert (result.stdout, result.stderr.count("No such file")) == ("", 3)


def test_a_read_only_mount_refuses_every_change(cordon_once):
    (cordon_once.scratch / "file").touch()
    commands = ["touch new", "touch file", "tee file", "chmod 0 file", "rm file", "mv file new",
                "ln file new", "ln -s file new", "mkdir new", "truncate -s 1 file"]

    result = cordon_once.run("-v", f"{cordon_once.scratch}:/data:ro", "-w", "/data",
                             "sh", "-c", ";".join(commands))

    assert result.stderr.count("Read-only file system") == len(commands)


def test_a_tmpfs_holds_its_size_and_gives_room_back(cordon_once):
    script = ("cd /small; head -c 2M /dev/zero > a; wc -c < a; stat -f -c %a .; rm a;"
              "stat -f -c %a .; fallocate -l 2M b; truncate -s 1G b; stat -f -c %a .")

    result = cordon_once.run("--tmpfs", "/small:size=1m", "sh", "-c", script)

    assert result.stdout.split() == ["1048576", "0", "256", "256"]
    assert result.stderr.count("No space left") == 2


def test_more_host_files_stay_open_than_the_sentry_has_descriptors(cordon):
    for i in range(600):
        directory = cordon.scratch / str(i)
        directory.mkdir()
        (directory / "file").write_text(str(i))
    script = ("import os; fds = [os.open(f'{i}/file', 0) for i in range(600)];"
              "print(sum(int(os.read(fd, 9)) for fd in fds))")

    output = in_workspace(cordon, f'python3 -SIc "{script}"', preexec_fn=few_descriptors)

    assert output == f"{sum(range(600))}\n"
