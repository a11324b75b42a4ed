"""Two runs in one home: locks, exclusive names and databases work as on one Linux."""

import ctypes
import fcntl
import os
import signal
import sqlite3
import struct
import textwrap
import time

import pytest

from harness.live import Box, eventually
from harness.walls import children
from test_changes_writers import PYTHON, Writer
from test_homes import files_of, own_homes, sh  # noqa: F401
from test_kept import with_mounts

ROUNDS = 40
LOCKERS, RESERVED, FIRST_TURN = 1, 2, 3  # bytes of a home's file of turns


def program(cordon, script, *args):
    return cordon.start("--home=a", "/usr/bin/python3", "-SEc",
                        "import os, sys\nos.chdir(os.environ['HOME'])\n" + textwrap.dedent(script),
                        *args)


def race(cordon, script, runs=2):
    """Each run is given its number. They go on from `ready()` together."""
    start = "def ready(): print(flush=True); sys.stdin.readline()\n"
    started = [program(cordon, start + textwrap.dedent(script), number) for number in range(runs)]
    for run in started:
        assert run.stdout.readline(), run.stderr.read()
    for run in started:
        run.stdin.write("\n")
        run.stdin.flush()
    for run in started:
        assert (run.communicate(timeout=120)[1], run.returncode) == ("", 0)


def side(cordon):
    writer = Writer(cordon.start("--home=a", *PYTHON))
    writer("chdir(environ['HOME']), globals().update(fcntl=__import__('fcntl'))")
    tried = "def tried(f, *args):\n try: f(*args)\n except OSError as error: return error.errno"
    writer(f"exec({tried!r}, globals())")
    return writer


# Each is a way to hold a lock while `count()` runs.
LOCKS = {
    "flock": "with open('lock', 'w') as f: fcntl.flock(f, fcntl.LOCK_EX); count()",
    "flock of a directory": "f = os.open('.', 0); fcntl.flock(f, fcntl.LOCK_EX); count(); "
                            "os.close(f)",
    "lockf": "fcntl.lockf(kept, fcntl.LOCK_EX); count(); fcntl.lockf(kept, fcntl.LOCK_UN)",
    "mkdir": "spin(os.mkdir, 'lock'); count(); os.rmdir('lock')",
    "O_EXCL": "spin(lambda: open('lock', 'x').close()); count(); os.unlink('lock')",
    "link": "spin(os.link, own, 'lock'); count(); os.unlink('lock')",
    "symlink": "spin(os.symlink, own, 'lock'); count(); os.unlink('lock')",
}
# And each of these a way to store a number.
STORES = {
    "in place": "open('count', 'w').write(text)",
    "by rename": "open(own + '.new', 'w').write(text); os.rename(own + '.new', 'count')",
}


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("lock", LOCKS)
def test_a_lock_guards_a_counter(cordon_unprivileged, lock, store):
    cordon = cordon_unprivileged
    race(cordon, f"""
        import fcntl, time
        own, kept = sys.argv[1], open('kept', 'a')
        open(own, 'w').close()
        def spin(make, *args):
            while True:
                try: return make(*args)
                except FileExistsError: time.sleep(0.001)
        def count():
            text = '%08d' % (int(open('count').read()) + 1 if os.path.exists('count') else 1)
            time.sleep(0.001)
            {STORES[store]}
        ready()
        for _ in range({ROUNDS}):
            {LOCKS[lock]}
            time.sleep(0.001)
        """)
    assert int(sh(cordon, "cat count")) == 2 * ROUNDS


BANK = """
    import sqlite3, time
    def connect():
        db = sqlite3.connect('db', timeout=100, isolation_level=None)
        db.executescript('pragma synchronous = %s; pragma wal_autocheckpoint = 20; %s' % SETTINGS)
        return db
    def pay(db):
        db.execute('begin immediate')
        db.execute('update total set n = n + 1')
        db.execute('insert into paid select n, randomblob(3000) from total')
        db.execute('commit')
    def audit(db):
        n, count = db.execute('select n, (select count(*) from paid) from total').fetchone()
        assert n == count, (n, count)
"""


def found_bank(cordon, mode):
    sh(cordon, f"sqlite3 db 'pragma journal_mode = {mode}; create table total(n); "
               "create table paid(n primary key, data); insert into total values (0)'")


def payments(cordon):
    db = sqlite3.connect(files_of(cordon) / "db")
    assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
    total, count = db.execute("select n, (select count(*) from paid) from total").fetchone()
    db.close()
    assert total == count
    return total


@pytest.mark.parametrize("mode, settings, reopens", [
    ("wal", ("normal", ""), False), ("wal", ("off", ""), True),
    ("wal", ("off", "pragma mmap_size = 100000000"), False),
    ("delete", ("off", ""), False), ("truncate", ("normal", ""), True)])
def test_two_runs_write_one_database(cordon, mode, settings, reopens):
    found_bank(cordon, mode)
    race(cordon, f"""
    SETTINGS = {settings}{BANK}
    ready()
    child = os.fork()
    db = connect()
    for _ in range({ROUNDS // 2}):
        pay(db)
        audit(db)
        if {reopens}:
            db.close()
            db = connect()
        time.sleep(0.002)
    sys.exit(child and os.wait()[1] != 0)
    """)
    assert payments(cordon) == 2 * ROUNDS


def test_a_run_that_is_killed_beside_another_loses_no_commit_and_leaves_no_lock(cordon):
    found_bank(cordon, "wal")
    script = f"""
    SETTINGS = 'off', ''{BANK}
    db = connect()
    for line in sys.stdin:
        for _ in range(int(line)):
            pay(db)
            audit(db)
            print(flush=True)
    """
    survivor, told = program(cordon, script), 1
    print(1, file=survivor.stdin, flush=True)
    survivor.stdout.readline()  # so no victim is alone
    for rounds in 3, 7, 12:
        victim = program(cordon, script)
        for run, count in (survivor, 5), (victim, 1000):
            run.stdin.write(f"{count}\n")
            run.stdin.flush()
        assert all(victim.stdout.readline() for _ in range(rounds)), victim.stderr.read()
        victim.kill()
        told += rounds + 5 + len(victim.stdout.read())
    assert (survivor.communicate("5\n")[1], survivor.returncode) == ("", 0)
    assert told + 5 <= payments(cordon) <= told + 5 + 3


@pytest.mark.parametrize("mode, synchronous", [("wal", "full"), ("delete", "full"), ("wal", "off")])
def test_a_run_that_is_killed_alone_loses_nothing_that_it_synced(cordon, mode, synchronous):
    found_bank(cordon, mode)
    victim = program(cordon, f"""
    SETTINGS = '{synchronous}', ''{BANK}
    db = connect()
    while True:
        pay(db)
        print(flush=True)
        time.sleep(0.001)
    """)
    assert all(victim.stdout.readline() for _ in range(20))
    eventually(lambda: is_locked(cordon, RESERVED))
    victim.kill()
    told = 20 + len(victim.stdout.read())
    eventually(lambda: not is_locked(cordon, LOCKERS))
    assert payments(cordon) >= (told if synchronous == "full" else 1)


def test_locks_are_shared_tested_converted_and_dropped(cordon):
    a, b = side(cordon), side(cordon)
    for each in a, b:
        each("(f := open('f', O_RDWR | O_CREAT))")
    query = ("__import__('struct').unpack('hhqqi4x', "
             "fcntl.fcntl(f, fcntl.F_GETLK, b'\\1' + bytes(31)))")
    assert a("fcntl.lockf(f, fcntl.LOCK_SH, 5, 10)") == b("fcntl.lockf(f, fcntl.LOCK_SH, 1, 10)")
    assert b(query) == "(0, 0, 10, 5, 0)"
    assert b("tried(fcntl.lockf, f, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 14)") == "11"
    assert b("tried(fcntl.lockf, f, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 15)") == "None"
    a("close(dup(f))")
    b.comes_to(query + "[0]", 2)

    assert a("fcntl.flock(f, fcntl.LOCK_SH)") == b("fcntl.flock(f, fcntl.LOCK_SH)")
    assert a("tried(fcntl.flock, f, fcntl.LOCK_EX | fcntl.LOCK_NB)") == "11"
    assert b("tried(fcntl.flock, f, fcntl.LOCK_EX | fcntl.LOCK_NB)") == "None"


def test_a_signal_ends_the_wait_for_another_runs_lock(cordon):
    holder = side(cordon)
    holder("fcntl.flock(open('f', O_RDWR | O_CREAT), fcntl.LOCK_EX)")
    assert sh(cordon, "flock -w 0.05 f echo wrong || echo $?") == "1\n"
    waiter = cordon.start("--home=a", "sh", "-c", "echo; flock ~/f echo got")
    waiter.stdout.readline()
    holder.process.kill()
    assert waiter.communicate()[0] == "got\n"


def test_a_lock_directory_can_be_kept_alive_and_broken(cordon):
    a, b = side(cordon), side(cordon)
    a("makedirs('lock/inner'), close(open('lock/inner/pid', O_CREAT)), sync()")
    a("utime('lock', (5, 5))")
    b.comes_to("path.exists('lock') and path.getmtime('lock')", 5.0)
    b("unlink('lock/inner/pid'), removedirs('lock/inner'), sync()")
    assert a("tried(mkdir, 'lock'), listdir('lock'), sync()") == "(None, [], None)"
    assert b("tried(mkdir, 'lock'), rmdir('lock')") == "(17, None)"
    a.comes_to("listdir()", [])


def test_a_mount_stays_when_another_run_replaces_the_way_to_it(cordon):
    home = sh(cordon, "mkdir -p .local/share; pwd").strip()
    (cordon.scratch / "x").write_text("x\n")
    run = cordon.start("--home=a", "-v", f"x:{home}/.local/share/x:ro", "sh", "-c",
                       "echo; read _; cat ~/.local/share/x")
    run.stdout.readline()
    sh(cordon, "rm -r .local; ln -s /usr .local")
    assert run.communicate("\n") == ("x\n", "")


def test_a_run_keeps_its_locks_while_the_disk_refuses_its_changes(cordon_once):
    result = with_mounts(cordon_once, {"data": "1m"}, """
        mkfifo to from
        cordon run --home a sh -c 'cd; exec 9> lock; flock 9; yes | head -c 2M > data; flock -u 9
            flock data true 2>&1; read _' < to > from &
        exec 8> to; head -1 from
        cordon run --home a sh -c 'flock -n ~/lock true || echo busy'
        mount -o remount,size=9m data
        cordon run --home a sh -c 'flock ~/lock stat -c %s ~/data'
        echo >&8; wait $!""")
    assert result.stdout == f"flock: data: No locks available\nbusy\n{2 << 20}\n", result.stderr


def test_a_full_disk_leaves_a_database_whole(cordon_once):
    result = with_mounts(cordon_once, {"data": "1m"}, """
        cordon run --home a sh -c 'sqlite3 ~/db "create table t(x); insert into t values (1);
            pragma synchronous = off; insert into t values (randomblob(2000000))"' || echo $?
        cordon run --home a sh -c 'sqlite3 ~/db "pragma integrity_check; select x from t"'""")
    assert result.stdout == "125\nok\n1\n", result.stderr


def test_a_run_may_have_only_so_many_files_locked(cordon):
    a = side(cordon)
    a("(fds := [open(str(i), O_CREAT) for i in range(513)])")
    assert a("[tried(fcntl.flock, f, fcntl.LOCK_EX) for f in fds][-2:]") == "[None, 37]"
    a("close(fds[0])")
    a.comes_to("tried(fcntl.flock, fds[-1], fcntl.LOCK_EX)", None)


def test_a_file_without_a_name_is_locked_within_the_run(cordon):
    a = side(cordon)
    a("(f := open('f', O_RDWR | O_CREAT)), (g := open('f', O_RDWR)), unlink('f')")
    assert a("tried(fcntl.flock, f, fcntl.LOCK_EX)") == "None"
    assert a("tried(fcntl.flock, g, fcntl.LOCK_EX | fcntl.LOCK_NB)") == "11"


def test_what_is_renamed_into_place_is_whole_and_no_line_of_a_log_is_lost(cordon):
    race(cordon, """
        import time
        own = sys.argv[1]
        ready()
        for i in range(150):
            with open(own, 'w') as draft:
                draft.write('{')
                draft.flush()
                time.sleep(0.001)
                draft.write(own * 50000 + '}')
            os.rename(own, 'settings')
            with open('log', 'a') as log:
                print(own, i, file=log)
            text = open('settings').read()
            assert text == '{' + text[1:2] * 50000 + '}', len(text)
        """)
    assert sorted((files_of(cordon) / "log").read_text().splitlines()) == sorted(
        f"{own} {i}" for own in (0, 1) for i in range(150))


def host_events(cordon, act):
    """What inotify tells the host of the home while `act` runs: writes and new names, in order."""
    libc, modify, moved_to = ctypes.CDLL(None), 0x2, 0x80
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        libc.inotify_add_watch(events.fileno(), bytes(files_of(cordon)), modify | moved_to)
        act()
        return [("write" if mask == modify else "name", name.rstrip(b"\0").decode())
                for _, mask, _, _, name in struct.iter_unpack("iIII16s", events.read(1 << 16))]


def test_the_host_writes_an_index_after_its_data_and_a_draft_before_its_name(cordon):
    a = side(cordon)
    a("ftruncate(f := open('a-index', O_RDWR | O_CREAT), 4096), (index := mmap.mmap(f, 0))")
    a("(data := open('b-data', O_RDWR | O_CREAT)), sync()")
    # Now and then a batch falls between the store and the write.
    rounds = [host_events(cordon, lambda: a("index.write(b'1'), write(data, b'1'), sync()"))
              for _ in range(10)]
    assert [("write", "b-data"), ("write", "a-index")] in rounds
    events = host_events(cordon, lambda: a("index.write(b'2'), rename('a-index', 'c'), sync()"))
    assert events[:2] == [("write", "a-index"), ("name", "c")]


BUSY = "cd; echo; i=0; while :; do echo > $((i = (i + 1) % 50)); mv $i last; done"


def test_a_run_that_is_paused_or_suspended_keeps_no_other_waiting(cordon):
    box = Box(cordon, "--home=a")
    box.spawn("exec", "box", "sh", "-c", BUSY).stdout.readline()
    for round in range(3):
        assert cordon.command("pause", "box").returncode == 0
        sh(cordon, f"mkdir paused{round}")
        assert cordon.command("unpause", "box").returncode == 0
    cordon.command("stop", "box")

    run = cordon.start("--home=a", "sh", "-c", BUSY, process_group=0)
    run.stdout.readline()
    for round in range(3):
        (files_of(cordon) / "last").unlink(missing_ok=True)
        eventually((files_of(cordon) / "last").exists)
        os.killpg(run.pid, signal.SIGTSTP)
        assert os.WIFSTOPPED(os.waitpid(run.pid, os.WUNTRACED)[1])
        sh(cordon, f"mkdir suspended{round}")
        os.killpg(run.pid, signal.SIGCONT)


def stop_in(cordon, script, byte):
    """A run that SIGSTOP has caught with a lock on that byte of the file of turns."""
    run = cordon.start("--home=a", "/usr/bin/python3", "-SEc", script, process_group=0)
    run.stdout.readline()

    def is_caught():
        os.killpg(run.pid, signal.SIGCONT)
        time.sleep(0.01)
        os.killpg(run.pid, signal.SIGSTOP)
        time.sleep(0.01)
        return is_locked(cordon, byte)
    eventually(is_caught)
    return run


def is_locked(cordon, byte):
    with open(files_of(cordon).with_name("turn")) as turn:
        query = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, byte, 1, 0)
        return fcntl.fcntl(turn, fcntl.F_OFD_GETLK, query)[0] != fcntl.F_UNLCK


def test_a_run_that_is_stopped_in_its_turn_is_passed_over(cordon_unprivileged):
    cordon = cordon_unprivileged
    run = stop_in(cordon, """import os, select
os.chdir(os.environ['HOME']); print(flush=True)
while not select.select([0], [], [], 0)[0]: os.mkdir('d'); os.rmdir('d')
os.mkdir('first')""", FIRST_TURN)
    os.utime(files_of(cordon).with_name("turn"), (0, 0))  # as if long ago
    result = cordon.run("--home=a", "sh", "-c", "mkdir ~/second")
    os.killpg(run.pid, signal.SIGCONT)
    assert result.returncode == 0 and "has stopped in its turn" in result.stderr
    assert sh(cordon, "mkdir third") == ""
    assert (run.communicate("\n")[1], run.returncode) == ("", 0)
    assert sorted(os.listdir(files_of(cordon))) == ["first", "second", "third"]


def keep_locking(writer):
    """Has a run lock so often that it reserves all locks."""
    loop = "def churn():\n f = open('churn', O_CREAT)\n while 1: fcntl.flock(f, fcntl.LOCK_SH)"
    writer(f"exec({loop!r}, globals()), __import__('_thread').start_new_thread(churn, ())")


def test_a_newcomer_finds_the_locks_and_data_of_a_run_that_was_alone(cordon):
    a, b = side(cordon), side(cordon)
    a("(f := open('f', O_RDWR | O_CREAT)), (g := open('g', O_RDWR | O_CREAT))")
    a("fcntl.lockf(f, fcntl.LOCK_EX, 10, 0), fcntl.flock(g, fcntl.LOCK_EX), sync()")
    b.comes_to("path.exists('g')", True)
    b("(f := open('f', O_RDWR)), (g := open('g', O_RDWR))")
    keep_locking(a)
    eventually(lambda: is_locked(cordon, RESERVED))
    a("write(f, b'news'), fcntl.lockf(f, fcntl.LOCK_UN, 2, 4), close(g), "
      "fcntl.lockf(f, fcntl.LOCK_SH, 0, 20), fcntl.flock(open('h', O_CREAT), fcntl.LOCK_EX)")
    assert b("tried(fcntl.flock, g, fcntl.LOCK_EX | fcntl.LOCK_NB), read(f, 9)") == \
        "(None, b'news')"
    free = "[i for i in range(23) if not tried(fcntl.lockf, f, fcntl.LOCK_%s | 4, 1, i)]"
    assert b(free % "EX") == str([4, 5, *range(10, 20)])
    assert b(free % "SH") == str([4, 5, *range(10, 23)])
    assert b("tried(fcntl.flock, open('h', 0), fcntl.LOCK_SH | fcntl.LOCK_NB)") == "11"


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_runs_come_and_go_while_one_writes_a_database(cordon_unprivileged, mode):
    cordon = cordon_unprivileged
    found_bank(cordon, mode)
    script = f"""
    SETTINGS = 'off', ''{BANK}
    import select
    db, paid = connect(), 0
    while paid < 5 or not select.select([0], [], [], 0.002)[0]:
        pay(db)
        audit(db)
        paid += 1
    print(paid)
    """
    steady, paid = program(cordon, script), 0
    for _ in range(3):
        eventually(lambda: is_locked(cordon, RESERVED))
        paid += int(program(cordon, script).communicate("\n")[0])
    assert paid + int(steady.communicate("\n")[0]) == payments(cordon)


def test_a_run_that_is_suspended_keeps_no_reservation(cordon):
    run = cordon.start("--home=a", "/usr/bin/python3", "-SEc", """import fcntl, os
f = os.open(os.environ['HOME'], 0); print(flush=True)
while True: fcntl.flock(f, fcntl.LOCK_SH)""", process_group=0)
    run.stdout.readline()
    for round in range(3):
        eventually(lambda: is_locked(cordon, RESERVED))
        os.killpg(run.pid, signal.SIGTSTP)
        assert os.WIFSTOPPED(os.waitpid(run.pid, os.WUNTRACED)[1])
        assert sh(cordon, "flock -n other echo free; flock -n . true || echo $?") == "free\n1\n"
        os.killpg(run.pid, signal.SIGCONT)


def test_a_run_whose_last_words_wait_for_a_reader_keeps_no_other_waiting(cordon):
    work = cordon.scratch / "work"
    work.mkdir()
    cordon.own(work)
    run = cordon.start("--home=a", "--workspace", work, "--diff", "/usr/bin/python3", "-SEc", """
import fcntl, os
for i in range(1500): open('%0200d' % i, 'w')
os.chdir(os.environ['HOME'])
for _ in range(500): fcntl.flock(os.open('.', 0), fcntl.LOCK_SH)
os.mkdir('last')
os._exit(0)""")
    assert run.stderr.readline().startswith("A ")
    assert sh(cordon, "flock -n . mkdir next; ls") == "last\nnext\n"
    assert not any(is_locked(cordon, byte) for byte in (LOCKERS, RESERVED, FIRST_TURN))
    run.communicate()
    assert run.returncode == 0


def test_a_file_that_is_open_to_write_can_be_locked_whatever_its_mode(cordon):
    a, b = side(cordon), side(cordon)
    assert a("tried(fcntl.lockf, open('f', O_RDWR | O_CREAT, 0o444), fcntl.LOCK_EX)") == "None"
    b.comes_to("path.exists('f')", True)
    assert b("tried(fcntl.lockf, open('f', 0), fcntl.LOCK_SH | fcntl.LOCK_NB)") == "11"
    assert (files_of(cordon) / "f").stat().st_mode & 0o777 == 0o444


def test_nothing_is_written_once_the_locks_are_lost(cordon):
    a = side(cordon)
    a("(f := open('f', O_RDWR | O_CREAT)), fcntl.flock(f, fcntl.LOCK_EX)")
    helper, = (pid for pid in children(a.process.pid)
               if open(f"/proc/{pid}/comm").read() == "cordon-commit\n")
    os.kill(int(helper), signal.SIGKILL)
    assert "was killed" in a.process.stderr.readline()
    eventually(lambda: a("write(f, b'x'), tried(fsync, f)") == "(1, 37)")
    assert a("tried(fcntl.lockf, f, fcntl.LOCK_EX)") == "37"
    a.process.communicate()
    assert (a.process.returncode, (files_of(cordon) / "f").read_text()) == (125, "")
