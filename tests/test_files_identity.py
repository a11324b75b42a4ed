"""The user changes a share under a running guest. Both must act as if on one file system."""

import subprocess
from pathlib import Path
from typing import Any

import pytest

from test_files import few_descriptors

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
    "large file": ("rename('large', 'r'); host(); churn(); print(stat('r').st_size, text('r'))",
                   "echo new >new; mv new large"),
    "moved tree, removed": (MOVE_TREE, "rm -rf d"),
    "moved tree, edited": (MOVE_TREE, "mkdir -p d/sub; echo x | tee d/a d/c d/sub/b >/dev/null;"
                                      "ln -sfn c d/link"),
    "tree moved back": ("rename('d', 'e'); rename('e', 'd'); host(); print(tree('d'))",
                        "echo x >d/sub/b; echo x >d/c"),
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


def test_open_files_outnumber_the_sentrys_descriptors(cordon: Any) -> None:
    compare(cordon, "fds = [open(str(i), 0) for i in range(400)]; host();"
                    "print([(read(fd, 99), fstat(fd).st_size) for fd in fds])",
            "rm -f *; for i in $(seq 0 199); do echo replaced >$i; done",
            setup=": >0; for i in $(seq 399); do echo $i >$i; done", preexec_fn=few_descriptors)
