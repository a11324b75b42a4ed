"""Files that outgrow memory: where they go, what bounds them, and that their bytes stay right."""

import json
import os
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

MIB = 1 << 20
SMALL = ["-m", "32m"]
PYTHON = ["-m", "64m", "python3", "-c"]


def spill_files(process):
    """What the warden holds of the spill, by the paths of its descriptors."""
    found = []
    for entry in os.scandir(f"/proc/{process.pid}/fd"):
        try:
            target = os.readlink(entry)
        except FileNotFoundError:
            continue
        if "/#" in target and target.endswith("(deleted)"):
            found.append(entry.path)
    return found


def spilled_bytes(process):
    return sum(os.stat(path).st_blocks * 512 for path in spill_files(process))


def step(process):
    """Lets a script go on to its next `echo; read _`."""
    process.stdin.write("\n")
    process.stdin.flush()
    assert process.stdout.readline() == "\n", process.stderr.read()


@pytest.fixture
def small_disk(cordon_once, request):
    """A file system of the test's own: ext4 of 64 MiB, or the smallest of another kind."""
    kind = getattr(request, "param", "ext4")
    size, *options = {"ext4": (64, "-m0", "-b4096"), "btrfs": (160,), "xfs": (300,)}[kind]
    image, mount = cordon_once.scratch / "image", cordon_once.scratch / "disk"
    mount.mkdir()
    with open(image, "wb") as file:
        file.truncate(size * MIB)
    subprocess.run([f"/sbin/mkfs.{kind}", "-q", *options, image], check=True)
    if subprocess.run(["mount", "-o", "loop", image, mount], capture_output=True).returncode:
        pytest.skip(f"this user cannot mount {kind} on a loop device")
    yield mount
    cordon_once.stop_started()
    subprocess.run(["umount", "--lazy", mount], check=True)


def test_random_changes_match_the_hosts(cordon):
    """Its files pass through blocks, the shared file, memfds and files of their own."""
    program = cordon.stage.program("tests/shuffler")
    for seed in range(int(os.environ.get("SEEDS", 1))):
        seed = 4 * seed + 2 * cordon.unprivileged + cordon.fast_paths + 1
        native = cordon.native(program, seed)
        assert native.returncode == 0, native.stderr
        assert cordon.output("-m", "32m", program, seed) == native.stdout


def test_only_a_run_that_spills_has_a_file_and_it_shrinks(cordon_as_each_user):
    script = """read _; head -c 1M /dev/zero >a; echo
        read _; head -c 40M /dev/zero >large; for i in $(seq 40); do cp a small$i; done; echo
        read _; rm large small*; echo; read _"""
    process = cordon_as_each_user.start(*SMALL, "sh", "-c", script)
    step(process)
    assert spill_files(process) == []
    step(process)
    assert 70 * MIB < spilled_bytes(process) < 90 * MIB
    assert all(os.stat(path).st_nlink == 0 for path in spill_files(process))
    step(process)
    assert spilled_bytes(process) <= 2 * MIB


def test_small_writes_to_a_large_file_are_journalled_and_seen(cordon_once):
    script = """if True:
        import os
        fd = os.open("log", os.O_CREAT | os.O_WRONLY)
        for i in range(20000):
            os.write(fd, b"%4096d" % i)
            if i % 999 == 0:
                with open("log", "rb") as file:
                    assert file.seek(-4096, 2) == i * 4096 and int(file.read()) == i
        with open("log", "rb") as file:
            assert all(int(file.read(4096)) == i for i in range(20000))"""
    result = cordon_once.run("--stats", *PYTHON, script)
    assert result.returncode == 0, result.stderr
    header, *rows = [line.split() for line in result.stderr.splitlines()]
    assert int(next(row for row in rows if "write" in row)[header.index("in-guest")]) > 15000


def test_a_large_output_is_mapped_written_and_executed(cordon_as_each_user):
    script = """if True:
        import mmap, os, subprocess
        code, size = open("/bin/echo", "rb").read(), 100 << 20
        fd = os.open("out", os.O_CREAT | os.O_RDWR, 0o755)
        os.ftruncate(fd, size)
        with mmap.mmap(fd, 0) as view:
            for at in range(0, size, 1 << 20):
                view[at:at + (1 << 20)] = bytes([at >> 20]) * (1 << 20)
            view[:len(code)] = code
        assert os.pread(fd, 2, size - 1) == bytes([99])
        os.close(fd)
        subprocess.run(["./out", "linked"], check=True)"""
    assert cordon_as_each_user.output(*PYTHON, script) == "linked\n"


def test_more_can_be_mapped_at_once_than_memory_holds(cordon_once):
    script = """if True:
        import mmap
        views = []
        for i in range(100):
            with open(f"input{i}", "w+b") as file:
                file.write(bytes([i]) * (1 << 20))
                file.flush()
                views.append(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        print(all(view[:] == bytes([i]) * (1 << 20) for i, view in enumerate(views)))"""
    assert cordon_once.output(*PYTHON, script) == "True\n"


def test_a_database_grows_under_its_mapping(cordon_once):
    """One that maps all that it may ever need, and one that maps its file anew as it grows."""
    script = """if True:
        import ctypes, mmap, os
        libc = ctypes.CDLL(None)
        libc.mmap.restype = ctypes.c_void_p
        fd = os.open("ahead", os.O_CREAT | os.O_RDWR)
        base = libc.mmap(None, ctypes.c_size_t(1 << 30), 1, mmap.MAP_SHARED, fd, ctypes.c_long(0))
        for i in range(80):
            os.write(fd, bytes([i]) * (1 << 20))
        fd = os.open("anew", os.O_CREAT | os.O_RDWR)
        for i in range(80):
            os.ftruncate(fd, i + 1 << 20)
            with mmap.mmap(fd, 0) as view:
                view[i << 20:] = bytes([i]) * (1 << 20)
        print(ctypes.string_at(base + (79 << 20), 1)[0], os.pread(fd, 1, 1 << 20)[0])"""
    assert cordon_once.output(*PYTHON, script) == "79 1\n"


def test_sqlite_grows_a_mapped_database_past_memory(cordon_once):
    script = """if True:
        import sqlite3
        db = sqlite3.connect("db", isolation_level=None)
        db.executescript("pragma mmap_size = 1000000000; create table t(blob)")
        for _ in range(80):
            db.execute("insert into t values (zeroblob(1 << 20))")
        assert "/db" in open("/proc/self/maps").read()
        print(*db.execute("pragma integrity_check").fetchone())"""
    assert cordon_once.output(*PYTHON, script) == "ok\n"


def test_a_file_that_takes_most_of_the_room_can_be_mapped_with_a_hole(cordon_once):
    script = """if True:
        import mmap, os
        fd = os.open("large", os.O_CREAT | os.O_RDWR)
        for i in range(1, 100):
            os.pwrite(fd, bytes(1 << 20), i << 20)
        mmap.mmap(fd, 0).write(b"stored")
        print(os.pread(fd, 6, 0).decode())"""
    assert cordon_once.output("--disk", "110m", *PYTHON, script) == "stored\n"


@pytest.mark.parametrize("small_disk", ["btrfs"], indirect=True)
def test_a_mapping_keeps_its_file_where_proc_shows_another_device(cordon_once, small_disk):
    script = """if True:
        import ctypes, mmap, os
        libc = ctypes.CDLL(None)
        libc.mmap.restype = ctypes.c_void_p
        def mapped(name):
            with open(name, "w+b", buffering=0) as file:
                for _ in range(12):
                    file.write(name.encode() * (1 << 20))
                os.unlink(name)
                return libc.mmap(None, 12 << 20, 3, mmap.MAP_SHARED, file.fileno(), 0)
        views = [mapped(name) for name in "abcdef"]
        print("".join(ctypes.string_at(view, 1).decode() for view in views))"""
    assert cordon_once.output("--spill", small_disk, "--disk", "1g", *PYTHON, script) == "abcdef\n"


def test_files_make_room_for_processes(cordon_as_each_user):
    script = """for i in $(seq 30); do head -c 1M /dev/urandom >f$i; done; cat f* | cksum
        dd if=/dev/zero of=/dev/null bs=236M count=1 status=none && cat f* | cksum"""
    before, after = cordon_as_each_user.output("-m", "256m", "sh", "-c", script).splitlines()
    assert before == after


def test_names_spill_too(cordon_once):
    script = """mkdir d; cd d; seq 50000 | xargs touch; echo last >50000
        ls -f | wc -l; cat 50000; seq 50000 | xargs rm; ls -f | wc -l"""
    assert cordon_once.output("-m", "24m", "sh", "-ec", script).split() == ["50002", "last", "2"]


def test_listing_a_host_directory_keeps_only_its_names(cordon_once):
    share = cordon_once.scratch / "share"
    share.mkdir()
    for i in range(30000):
        os.mknod(share / str(i))
    script = "import os; print(sum(entry.stat().st_nlink for entry in os.scandir()))"
    assert cordon_once.output("--spill=off", "-m", "24m", "--workspace", share,
                              "python3", "-c", script) == "30000\n"


def test_spilled_changes_reach_the_host(cordon_unprivileged):
    cordon = cordon_unprivileged
    share = cordon.scratch / "share"
    share.mkdir()
    old = os.urandom(MIB) * 40
    (share / "old").write_bytes(old)
    cordon.own(share)
    script = "echo more >>old; split -b 1M old part; rm partbo"
    cordon.output(*SMALL, "--workspace", share, "--save-changes", "layer.tar", "sh", "-ec", script)
    with tarfile.open(cordon.scratch / "layer.tar") as layer:
        saved = {os.path.basename(member.name): layer.extractfile(member).read()
                 for member in layer if member.isfile() and ".wh." not in member.name}
    cordon.output(*SMALL, "--workspace", share, "--commit", "sh", "-ec", script)
    committed = {path.name: path.read_bytes() for path in share.iterdir()}
    assert saved == committed
    assert committed.pop("old") == old + b"more\n"
    assert list(committed.values()) == [old[:MIB]] * 40


@pytest.mark.parametrize("options, path, words", [
    (["--disk", "48m"], "a", "they have reached --disk 48m"),
    (["--spill", "off"], "a", "beyond --memory 32m: --spill is off"),
    (["--level", "strict", "-v", ".:/v"], "/v/a", "beyond --memory 32m: --spill is off"),
    (["--tmpfs", "/t:size=1m"], "/t/a", "a tmpfs has reached its size"),
    (["--tmpfs", "/t"], "/t/a", "beyond --memory 32m: a tmpfs and shared memory never spill"),
    ([], "/dev/shm/a", "beyond --memory 32m: a tmpfs and shared memory never spill"),
])
def test_enospc_names_the_limit(cordon_once, options, path, words):
    result = cordon_once.run(*options, *SMALL, "sh", "-c", f"head -c 60M /dev/zero >{path}")
    assert result.returncode == 1 and "No space left" in result.stderr
    assert result.stderr.count(words) == 1, result.stderr


@pytest.mark.parametrize("cache, why", [
    ("/nonexistent", "No such file or directory"), ("/dev/shm", "it is in memory itself")])
def test_a_run_with_no_place_to_spill_says_so_only_at_the_limit(cordon_unprivileged, cache, why):
    cordon = cordon_unprivileged
    if cache == "/dev/shm":
        (cordon.scratch / "cordon").symlink_to(cache)
        cache = str(cordon.scratch)
    results = [cordon.run(*SMALL, "sh", "-c", f"head -c {size} /dev/zero >a",
                          env={"XDG_CACHE_HOME": cache}) for size in ("20M", "60M")]
    assert (results[0].returncode, results[0].stderr) == (0, "")
    assert f"cannot spill to {cache}/cordon: {why}" in results[1].stderr


def test_a_directory_that_refuses_the_file_is_named(cordon_unprivileged):
    place = cordon_unprivileged.scratch / "place"
    place.mkdir()
    script = "read _; echo; read _; head -c 20M /dev/zero >a && echo fits; head -c 40M /dev/zero >b"
    process = cordon_unprivileged.start(*SMALL, "--spill", cordon_unprivileged.own(place),
                                        "sh", "-c", script)
    step(process)
    place.chmod(0o500)
    output, errors = process.communicate("\n")
    assert output == "fits\n" and f"cannot spill to {place}: Permission denied" in errors


@pytest.mark.parametrize("place", ["/dev/shm", "/nonexistent", "/etc/passwd"])
def test_a_chosen_place_that_will_not_do_is_refused(cordon_once, place):
    result = cordon_once.run("--spill", place, "true")
    assert result.returncode == 125 and result.stderr.startswith(f"cordon: --spill {place}: ")


def test_off_in_a_policy_is_no_path(cordon_once):
    (cordon_once.scratch / "policy.json").write_text(json.dumps({"spill": "off"}))
    result = cordon_once.run("--policy", "policy.json", *SMALL, "fallocate", "-l", "60M", "a")
    assert "--spill is off" in result.stderr


def test_half_of_the_disk_is_the_default_and_a_kill_leaves_nothing(cordon_once, small_disk):
    def free():
        return os.statvfs(small_disk).f_bavail * 4096

    before = free()
    script = "read _; head -c 60M /dev/zero >a; echo; read _"
    process = cordon_once.start("-m", "16m", "--spill", small_disk, "sh", "-c", script)
    step(process)
    assert before / 2 - MIB < before - free() < before / 2 + MIB
    process.kill()
    assert f"half of what was free in {small_disk}" in process.communicate()[1]
    deadline = time.monotonic() + 30
    while free() < before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert free() == before and os.listdir(small_disk) == ["lost+found"]


def test_a_full_disk_is_enospc(cordon_once, small_disk):
    script = """if True:
        import errno, mmap, os
        def attempt(action):
            try:
                action()
            except OSError as error:
                return errno.errorcode[error.errno]
        def put(name, count):
            with open(name, "wb") as file:
                for _ in range(count):
                    file.write(name.encode().ljust(1 << 20))
        def store():
            os.ftruncate(spare, 100 << 20)
            mmap.mmap(spare, 0).write(bytes(1 << 20))
        spare = os.open("spare", os.O_CREAT | os.O_RDWR)
        print(attempt(lambda: put("large", 100)), attempt(store),
              attempt(lambda: os.posix_fallocate(spare, 0, 100 << 20)))
        os.unlink("large"), os.ftruncate(spare, 0)
        print(attempt(lambda: [put(f"small{i}", 1) for i in range(200)]))
        whole = len(os.listdir()) - 2
        assert whole > 70, whole
        for i in range(whole):
            assert open(f"small{i}", "rb").read() == f"small{i}".encode().ljust(1 << 20)
        os.system("rm small*")
        print(attempt(lambda: put("again", 30)))"""
    result = cordon_once.run("--spill", small_disk, "--disk", "1g", *PYTHON, script)
    assert result.stdout.split() == ["ENOSPC", "ENOMEM", "ENOSPC", "ENOSPC", "None"], result.stderr
    assert f"cannot spill to {small_disk}: the host's disk is full" in result.stderr


@pytest.mark.parametrize("small_disk", ["ext4", "xfs"] + ["btrfs"] * ("SEEDS" in os.environ),
                         indirect=True)
def test_a_full_disk_loses_nothing_that_it_took(cordon_once, small_disk):
    """A full btrfs is slow to refuse, so only a long run tries it."""
    with open(small_disk / "ballast", "wb") as file:
        os.posix_fallocate(file.fileno(), 0, os.statvfs(small_disk).f_bavail * 4096 - 40 * MIB)
    script = Path(__file__).with_name("overfill.py").read_text()
    for seed in range(1, 1 + int(os.environ.get("SEEDS", 1))):
        result = cordon_once.run("--spill", small_disk, "--disk", "1g", *PYTHON, script, seed, 200)
        assert result.returncode == 0 and int(result.stdout) > 10, result.stderr
        assert f"cannot spill to {small_disk}: the host's disk is full" in result.stderr
