"""A watcher inside hears of the host's edits as one outside does."""

import os
import random
import signal
import subprocess
from pathlib import Path

import pytest

from test_changes import own_state  # noqa: F401
from test_changes_writers import PYTHON, Writer

WATCHER = r'''
import ctypes, struct
libc = ctypes.CDLL(None)
events, paths, cookies = libc.inotify_init(), {-1: ""}, {0: 0}
KINDS = ("ACCESS MODIFY ATTRIB CLOSE_WRITE - OPEN MOVED_FROM MOVED_TO CREATE DELETE DELETE_SELF "
         "MOVE_SELF - UNMOUNT OVERFLOW IGNORED").split()
def watch(*names):
    for name in names:
        wd = libc.inotify_add_watch(events, name.encode(), 0xfce)  # all that tells of a change
        assert wd > 0
        paths[wd] = name
def take():
    data = read(events, 1 << 16)
    while data:
        wd, mask, cookie, size = struct.unpack_from("iIII", data)
        name, data = data[16:16 + size].rstrip(b"\0").decode(), data[16 + size:]
        yield " ".join(filter(None, [
            KINDS[(mask & 0xffff).bit_length() - 1], path.normpath(path.join(paths[wd], name)) +
            "/" * (mask >> 30), "" if name else "itself",
            "#" * cookies.setdefault(cookie, len(cookies))]))
def until(last="CREATE end/"):
    seen = []
    while last not in seen:
        seen += [event for event in take()]
    return [event for event, before in zip(seen, [None, *seen]) if event not in (before, last)]
def sync():
    libc.syncfs(open('.', 0))
def text(name):
    return read(open(name, O_RDONLY), 99).decode()
def put(name, data, flags=O_TRUNC):
    fd = open(name, O_WRONLY | O_CREAT | flags)
    write(fd, data), close(fd)
'''
SETUP = "echo old >f; echo other >g; mkdir -p d/sub; echo one >d/a; echo two >d/sub/b"
GIT = "git -c user.name=a -c user.email=a@example.com"


class Side:
    """A watcher in a tree of its own: natively, or in a sandbox that shares it in this `mode`."""

    def __init__(self, cordon, mode, *options, setup=SETUP, launcher=()):
        self.tree = cordon.scratch / mode
        self.tree.mkdir()
        self.host(setup)
        cordon.own(self.tree)
        argv = PYTHON if mode == "native" else cordon.run_argv(
            "-v", f"{self.tree}:/v:{mode}", "-w/v", *options, *PYTHON)
        self.process = cordon.spawn([*launcher, *argv], cwd=self.tree)
        self.guest = Writer(self.process)
        self.guest(f"exec({WATCHER!r}, globals())")

    def host(self, script):
        subprocess.run(["sh", "-ec", script], cwd=self.tree, check=True)

    def events(self, script=":"):
        """All until the host has run `script`."""
        self.host(f"{script}; mkdir end")
        events = eval(self.guest("until()"))
        self.host("rmdir end")
        self.guest("until('DELETE end/')")
        return events


EDITS = {
    "in place": "echo new >f; echo more >>d/a; : >g",
    "the same bytes at the same time": "touch -r f time; echo new >f; touch -r time f",
    "save by rename": "echo new >f.tmp; mv f.tmp f",
    "save with a backup": "touch 4913; rm 4913; mv f f~; echo new >f; chmod 644 f; rm f~",
    "between directories": "mv f d/f; mv d/a d/sub/a; mv g ../out$$; mv ../out$$ d/g",
    "attributes": "chmod 600 f; touch g; chmod 700 d",
    "links": "ln -s f l; ln g h; rm l h",
    "new directories": "mkdir -p n/in; echo x >n/in/x; mkdir t; rmdir t",
    "removal": "rm f; rm d/sub/b; rmdir d/sub",
    "moved directory": "mv d/sub e; echo x >e/b; echo x >e/c",
    "replaced directory": "rm d/sub/b; mkdir n; mv -T n d/sub",
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("mode", ["cow", "through"])
def test_the_events_are_linuxs(cordon_once, mode, edit):
    heard = []
    for side in Side(cordon_once, "native"), Side(cordon_once, mode):
        side.guest("watch('.', 'd', 'd/sub')")
        heard.append(side.events(EDITS[edit]))
    assert heard[1] == heard[0] != []


@pytest.mark.parametrize("edit", ["echo new >f", "chmod 600 f", "rm f", "mv g f",
                                  "mv f h; echo more >>h", "ln f h; echo more >>h"])
def test_so_are_those_of_a_watched_file(cordon_as_each_user, edit):
    heard = []
    for side in Side(cordon_as_each_user, "native"), Side(cordon_as_each_user, "cow"):
        side.guest("watch('.', 'f')")
        heard.append([event for event in side.events(edit) if "itself" in event])
    assert heard[1] == heard[0] != []


def test_a_directory_is_missed_though_its_parent_is_not_watched(cordon_once):
    side = Side(cordon_once, "cow")
    side.guest("watch('d/sub')")
    side.host("rm -r d")
    assert eval(side.guest("until('IGNORED d/sub itself')")) == [
        "DELETE d/sub/b", "DELETE_SELF d/sub itself"]


def test_more_is_watched_than_the_sentry_has_descriptors(cordon_once):
    heard = []
    for mode in "native", "cow":
        side = Side(cordon_once, mode, setup="mkdir $(seq 200); seq 200 | split -l1 -da3 - f",
                    launcher=["prlimit", "--nofile=256"])
        side.guest("watch('.', *sorted(listdir()))")
        heard.append(side.events("echo x >>f001; rm f002; mv f003 f004; touch 1/a; rmdir 2"))
    assert sorted(heard[1]) == sorted(heard[0])


def test_the_commit_of_a_live_sandbox_is_not_heard_again(cordon_once, start_box):
    side = Side(cordon_once, "native")
    box = start_box("--workspace", side.tree)
    side.guest = Writer(cordon_once.spawn(cordon_once.argv("exec", box, *PYTHON)))
    side.guest(f"exec({WATCHER!r}, globals()), put('f', b'mine'), put('n', b''), unlink('g')")
    side.guest("watch('.', 'f')")
    assert cordon_once.command("commit", box).returncode == 0
    assert side.events() == []
    assert set(side.events("echo x >>f")) == {
        "MODIFY f", "MODIFY f itself", "CLOSE_WRITE f", "CLOSE_WRITE f itself"}


def test_git_checkout(cordon_once):
    setup = (f"{SETUP}; git init -qb one; git add .; {GIT} commit -qm 1; git checkout -qb two; "
             f"echo 2 >f; git rm -qr d/sub; git mv g d/g; {GIT} commit -qam 2; git checkout -q one")
    heard = []
    for side in (Side(cordon_once, mode, setup=setup) for mode in ("native", "cow")):
        side.guest("watch('.', 'd', 'd/sub')")
        heard.append((side.events("git checkout -q two"), side.guest("text('f'), listdir('d')")))
    assert heard[1][0] == heard[0][0] and sorted(eval(heard[1][1])[1]) == ["a", "g"]


def test_a_read_after_the_event_gives_the_new_bytes(cordon):
    side = Side(cordon, "cow")
    side.guest("watch('.')")
    for number in range(60):
        new = str(number) * (number % 5 + 1)
        name, last = [("f", "CLOSE_WRITE f"), ("tmp", "CLOSE_WRITE g")][number % 2]
        (side.tree / name).write_text(new)
        if name == "tmp":
            os.rename(side.tree / "tmp", side.tree / "f")
            (side.tree / "g").write_text("")
        assert side.guest(f"until({last!r}) and (text('f'), stat('f').st_size, text('f'))") == \
            ascii((new, len(new), new))


def test_hidden_names_are_not_told(cordon_once):
    side = Side(cordon_once, "cow", "--hide", "*.mine", setup=f"{SETUP}; echo A=decoy >.env")
    side.guest("watch('.')")
    assert side.events("echo B=decoy >>.env; mv .env x.mine; echo decoy >id_rsa; rm id_rsa; "
                       "mkdir .ssh; rmdir .ssh; mv f f.mine; mv x.mine .env; rm .env") == [
        "MOVED_FROM f #"]


def test_nor_are_those_in_a_hidden_directory_or_behind_a_link(cordon_once):
    side = Side(cordon_once, "cow", "--hide", "d/*.csv",
                setup=f"{SETUP}; mkdir .ssh; echo A=decoy >d/sub/plain; ln -s d/sub/plain .env")
    side.guest("watch('.', 'd', 'd/sub'), [libc.inotify_add_watch(events, name, 0xfce) "
               "for name in (b'.ssh', b'.env', b'd/sub/plain')], paths.update("
               "{wd: 'hidden' for wd in range(4, 7)})")
    assert side.events("touch .ssh/host d/x.csv; echo B=decoy >>.env; rm .ssh/host d/x.csv") == []


def test_names_that_the_guest_has_changed_are_its_own(cordon_once):
    side = Side(cordon_once, "cow")
    side.guest("put('f', b'mine'), unlink('g'), put('d/a', b'mine'), watch('.', 'f')")
    assert side.events("echo x >f; rm f g; echo x >g; rm -r d") == []
    assert side.guest("text('f'), text('d/a')") == ascii(("mine", "mine"))


OWN = ("put('f', b'mine'), put('n', b'new'), sync(), rename('n', 'd/n'), unlink('g'), sync(), "
       "mkdir('e'), put('t', b''), sync(), unlink('t'), chmod('d/a', 0o600), sync(), "
       "put('d/n', b'more', O_APPEND), sync()")


def test_what_is_written_through_is_heard_once_and_then_followed(cordon):
    heard = []
    for side in Side(cordon, "native"), Side(cordon, "through"):
        side.guest(f"watch('.', 'd', 'f'), {OWN}")
        heard.append([side.events(), side.events("echo theirs >f; echo theirs >>d/n; rm d/a"),
                      side.guest("text('f'), text('d/n')")])
    assert heard[1] == heard[0]


@pytest.mark.parametrize("mode", ["cow", "through"])
def test_a_directory_that_the_guest_made_first(cordon_once, mode):
    side = Side(cordon_once, mode)
    side.guest("makedirs('n/in'), watch('n/in')")
    side.host("mkdir -p n/in; mkdir n/in/x")
    side.guest("until('CREATE n/in/x/')")
    side.host("echo x >n/in/y")
    assert "CREATE n/in/y" in side.guest("until('CLOSE_WRITE n/in/y')")


def sentry_of(side):
    children = Path("/proc/{0}/task/{0}/children".format(side.process.pid)).read_text().split()
    return next(int(pid) for pid in children
                if Path(f"/proc/{pid}/exe").resolve().name == "cordon-sentry")


def watches_on_host(side):
    return sum(path.read_text().count("inotify wd:")
               for path in Path(f"/proc/{side.process.pid}/fdinfo").iterdir())


def test_the_hosts_watches_end_with_the_guests(cordon_once):
    side = Side(cordon_once, "cow")
    side.guest("watch('.', 'd', 'd/sub', 'f', '/usr/bin', '/tmp')")
    assert watches_on_host(side) == 4
    side.guest("close(events)")
    while watches_on_host(side):
        assert side.guest("1") == "1"


def test_no_edit_is_lost_when_the_hosts_queue_overflows(cordon_once):
    side = Side(cordon_once, "cow")
    side.guest("watch('.', 'd')")
    os.kill(sentry := sentry_of(side), signal.SIGSTOP)
    (side.tree / "id_rsa").touch(), (side.tree / "id_dsa").touch()  # unheard, so the guest has room
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
        os.utime(side.tree / ("id_rsa", "id_dsa")[number % 2])
    side.host("echo changed >f; rm g; touch d/new")
    os.kill(sentry, signal.SIGCONT)
    assert {"MODIFY f", "DELETE g"} <= set(eval(side.guest("until('CREATE d/new')")))


@pytest.mark.parametrize("limit, value", [("watches", 2), ("instances", 0)])
def test_nor_when_the_host_has_no_watch_to_give(cordon_once, limit, value):
    launcher = ["unshare", "-Ur", "sh", "-ec",
                f'echo {value} > /proc/sys/user/max_inotify_{limit}; exec "$@"', "sh"]
    if subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("the host grants no user namespace")
    side = Side(cordon_once, "cow", launcher=launcher)
    side.guest("watch('.', 'd', 'd/sub')")
    side.host("echo changed >d/sub/b")
    side.guest("until('CLOSE_WRITE d/sub/b')")
    assert f"fs.inotify.max_user_{limit}" in side.process.stderr.readline()


@pytest.mark.parametrize("seed", range(3))
def test_the_events_account_for_the_listing_while_both_sides_work(cordon_once, seed):
    choose, side = random.Random(seed), Side(cordon_once, "through", setup=":")
    side.guest("watch('.')")
    mine = ("[(put(f'g{n % 7}', b'x'), n % 3 or unlink(f'g{n % 7}'), sync()) "
            "for n in range(100)] and 0\n")
    side.process.stdin.write(mine)
    side.process.stdin.flush()
    steps = ["echo x >>h{}", "rm -f h{}", "mv h{} h{} 2>/dev/null || :", "sleep 0.00{}"]
    side.host(";".join(choose.choice(steps).format(*choose.sample(range(7), 2))
                       for _ in range(150)))
    assert side.process.stdout.readline() == "0\n"
    names = set()
    for kind, name, *_ in map(str.split, side.events()):
        assert (kind != "CREATE" or name not in names) and not name.startswith(".")
        (names.discard if kind in ("DELETE", "MOVED_FROM") else names.add)(name)
    assert names == set(os.listdir(side.tree))
