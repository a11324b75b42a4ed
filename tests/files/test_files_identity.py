"""The user changes a share under a running guest. Both must act as if on one file system."""

import subprocess
from pathlib import Path
from typing import Any

import pytest

from test_changes_writers import in_sandbox
from test_files import few_descriptors, in_workspace

PRELUDE = """
import fcntl, mmap, os, termios
from os import *
def host():
    print(flush=True)
    input()
    system(":")  # a new program sees the host's changes at once
def text(name, **where):
    try:
        return read(open(name, O_RDONLY, **where), 99)
    except OSError as error:
        return error.strerror
def tree(top):
    return sorted((f"{at}/{name}", text(f"{at}/{name}"))
                  for at, _, names in walk(top) for name in names)
def churn():
    for name in listdir("/usr/bin"):
        text("/usr/bin/" + name)
"""
SETUP = """
echo old >f; echo other >g; mkdir -p d/sub; echo one >d/a; echo two >d/sub/b; ln -s a d/link
truncate -s 20M large; cp /bin/cat program
"""
EDITS = {
    "rewrite": "echo a longer text >f",
    "shorten": "echo . >f",
    "append": "echo more >>f",
    "replace": "echo a longer text >new; mv new f",
    "remove": "rm -f f",
    "move": "! test -e f || { mv f away; echo more >>away; }",
}
USES = {
    "open": "fd = open('f', 0); churn(); host(); churn();"
            "print(lseek(fd, 0, SEEK_END), fstat(fd).st_nlink, pread(fd, 99, 0), text('f'))",
    "seek": "fd = open('f', 0); host(); print(lseek(fd, 0, SEEK_END), fstat(fd).st_nlink)",
    "handle": "fd = open('f', O_PATH); host(); churn(); print(text(f'/proc/self/fd/{fd}'))",
    "sizes": "fd = open('f', 0); read(fd, 1); host(); out = memfd_create('');"
             "print(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)), sendfile(out, fd, 0, 99),"
             "copy_file_range(fd, open('copy', O_WRONLY | O_CREAT), 99), lseek(fd, 0, SEEK_HOLE),"
             "mmap.mmap(fd, 0, prot=mmap.PROT_READ)[:])",
    "chmod": "text('f'); chmod('f', 0o700); host();"
             "print(text('f'), 'f' in listdir() and (stat('f').st_size, stat('f').st_mode))",
    "link": "link('f', 'l'); host(); churn(); print(text('l'), stat('l').st_size, text('f'))",
    "rename": "rename('f', 'r'); host(); churn(); print(text('r'), stat('r').st_size)",
    "link, unlink": "link('f', 'l'); unlink('f'); host(); print(text('l'))",
    "open, unlink": "fd = open('f', 0); unlink('f'); host(); print(read(fd, 99))",
}
MOVE_TREE = "rename('d', 'e'); host(); churn(); print(tree('e'))"
STAY_IN_TREE = "chdir('d/sub'); host(); print(tree('.'), text('../a'))"
OTHERS = {
    "file moved back": ("rename('f', 'r'); rename('r', 'f'); host(); print(text('f'))",
                        EDITS["rewrite"]),
    "file moved back, replaced": ("rename('f', 'r'); rename('r', 'f'); host(); print(text('f'))",
                                  EDITS["replace"]),
    "large file": ("rename('large', 'r'); host(); churn(); print(stat('r').st_size, text('r'))",
                   "echo new >new; mv new large"),
    "moved tree, removed": (MOVE_TREE, "rm -rf d"),
    "moved tree, edited": (MOVE_TREE, "mkdir -p d/sub; echo x | tee d/a d/c d/sub/b >/dev/null;"
                                      "ln -sfn c d/link"),
    "tree moved back": ("rename('d', 'e'); rename('e', 'd'); host(); print(tree('d'))",
                        "echo x >d/sub/b; echo x >d/c"),
    "directory of both": ("makedirs('n/in'); close(open('n/in/a', O_CREAT)); tree('n'); host();"
                          "print(tree('n')); unlink('n/in/b'); print(tree('n'))",
                          "mkdir -p n/in; echo x | tee n/in/b n/c >/dev/null"),
    "cwd, moved": (STAY_IN_TREE, "mv d old; echo x >old/sub/c"),
    "cwd, replaced": (STAY_IN_TREE, "mv d old; mkdir -p d/sub; echo x | tee d/a >d/sub/c"),
    "open directory": ("fd = open('d', 0); host(); churn();"
                       "print(sorted(listdir(fd)), text('a', dir_fd=fd), tree('d'))",
                       "mv d old; mkdir d; echo x >d/a"),
    "program": ("import subprocess; cat = subprocess.Popen('./program', stdin=-1); host(); churn();"
                "print(text(f'/proc/{cat.pid}/exe')); cat.communicate()",
                "echo new >new; mv new program"),
}


def play(start: Any, tree: Path, guest: str, host: str) -> str:
    process = start("/usr/bin/python3", "-SIc", PRELUDE + guest)
    assert process.stdout.readline() == "\n", process.stderr.read()
    subprocess.run(host, shell=True, cwd=tree, check=True)
    output, errors = process.communicate("\n", timeout=60)
    assert (process.returncode, errors) == (0, "")
    return str(output)


def compare(cordon: Any, guest: str, host: str, setup: str = SETUP, **options: Any) -> None:
    outside, inside = cordon.scratch / "outside", cordon.scratch / "inside"
    for tree in outside, inside:
        tree.mkdir()
        subprocess.run(setup, shell=True, cwd=tree, check=True)
        cordon.own(tree)

    expected = play(lambda *argv: cordon.spawn(argv, cwd=outside), outside, guest, host)

    assert expected == play(lambda *argv: cordon.start("-q", "--workspace", inside, *argv,
                                                       **options),
                            inside, guest, host)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("use", USES)
def test_a_file_that_both_sides_use(cordon_once: Any, use: str, edit: str) -> None:
    compare(cordon_once, USES[use], EDITS[edit])


@pytest.mark.parametrize("case", OTHERS)
def test_trees_programs_and_large_files(cordon_once: Any, case: str) -> None:
    compare(cordon_once, *OTHERS[case])


def test_system_files_do_not_crowd_out_the_users(cordon: Any) -> None:
    compare(cordon, USES["open"], EDITS["remove"], preexec_fn=few_descriptors)


def test_open_files_outnumber_the_sentrys_descriptors(cordon: Any) -> None:
    compare(cordon, "fds = [open(str(i), 0) for i in range(400)]; host();"
                    "print([(read(fd, 99), fstat(fd).st_size) for fd in fds])",
            "rm -f *; for i in $(seq 0 199); do echo replaced >$i; done",
            setup=": >0; for i in $(seq 399); do echo $i >$i; done", preexec_fn=few_descriptors)


def test_a_moved_directory_keeps_its_secrets_and_can_be_removed(cordon_once: Any) -> None:
    (cordon_once.scratch / "d").mkdir()
    (cordon_once.scratch / "d/.env").write_text("TOKEN=decoy\n")

    output = in_workspace(cordon_once, "mv d e; cat e/.env; rm -r e; echo $?; ls", "-q")

    assert "decoy" not in output and output.endswith("\n0\n")


WATCHER = """
import ctypes, struct
libc = ctypes.CDLL(None)
events = libc.inotify_init()
def watch(name):
    libc.inotify_add_watch(events, name, 0xfce)  # all that tells of a change
def until(*wanted):
    seen = []
    while not set(wanted) <= set(seen):
        data = read(events, 4096)
        while data:
            _, mask, _, size = struct.unpack_from("iIII", data)
            seen.append((mask, data[16:16 + size].rstrip(b"\\0").decode()))
            data = data[16 + size:]
    return seen
MODIFY, ATTRIB, CLOSE_WRITE, MOVED_TO, CREATE, DELETE = 2, 4, 8, 0x80, 0x100, 0x200
DELETE_SELF, MOVE_SELF, ISDIR = 0x400, 0x800, 1 << 30
"""


@pytest.mark.parametrize("watched, host, events", [
    (".", "echo more >>f; chmod 600 g; mkdir n; echo >m; rm program; mv d/a large",
     "(MODIFY, 'f'), (CLOSE_WRITE, 'f'), (ATTRIB, 'g'), (CREATE | ISDIR, 'n'), (CREATE, 'm'),"
     "(DELETE, 'program'), (MOVED_TO, 'large')"),
    ("f", "echo more >>f", "(MODIFY, '')"),
    ("f", "mv f away", "(MOVE_SELF, '')"),
    ("f", "mv g f", "(DELETE_SELF, '')"),
    ("d/sub", "rm -r d", "(DELETE, 'b'), (DELETE_SELF, '')")])
def test_inotify_tells_of_the_users_changes(cordon_once: Any, watched: str, host: str,
                                            events: str) -> None:
    compare(cordon_once, f"{WATCHER}watch(b'{watched}'); host(); until({events});"
                         "print(text('f'))", host)


def test_inotify_tells_once_of_the_guests_own_changes(cordon_once: Any) -> None:
    compare(cordon_once, WATCHER + "watch(b'.'); chmod('f', 0o600); unlink('g'); mkdir('n');"
                                   "rename('d', 'e'); truncate('large', 1); host();"
                                   "print(until((CREATE | ISDIR, 'z')))", "mkdir z")


def test_inotify_names_no_hidden_file(cordon_once: Any) -> None:
    tree = cordon_once.scratch
    guest = WATCHER + "watch(b'.'); host(); print(until((DELETE, 'f')))"
    (tree / "f").touch()

    events = play(lambda *argv: cordon_once.start("-q", "--workspace", tree, *argv), tree, guest,
                  "echo TOKEN=decoy >.env; rm f")

    assert events == "[(512, 'f')]\n"


def test_a_moved_directory_follows_the_host_once_it_is_written_through(cordon_once: Any) -> None:
    tree = cordon_once.scratch
    subprocess.run(SETUP, shell=True, cwd=tree, check=True)
    guest = in_sandbox(cordon_once, tree)
    guest("(fd := open('d/a', 0)), rename('d', 'e'), sync()")

    (tree / "e/a").write_text("edited")
    (tree / "e/c").touch()

    guest.comes_to("pread(fd, 9, 0), path.exists('e/c')", (b"edited", True))
    guest.end()
