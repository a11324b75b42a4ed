#!/usr/bin/python3
"""changes.py [ROUNDS]: what --diff and --commit cost, by the size of workspace and change.

Each figure is the median time of a whole `cordon run`, with the runs interleaved. The program
makes or rewrites the first files of the workspace. The first table sets what --commit adds to a run
beside `cp -a` of the same files to the same effect. The last lines are of a 4 KiB write
and an fsync, and of what programs do in a --home.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CORDON = os.environ.get("CORDON", str(Path(__file__).resolve().parents[1] / "build/cordon"))
FILES_IN_DIRECTORY = 100
SIZES = [(1_000, 10), (100_000, 10), (100_000, 1_000), (100_000, 10_000)]
OPTIONS: dict[str, list[str]] = {"neither": [], "--diff": ["--diff"], "--commit": ["--commit"]}
REWRITE = f"""i=0; while [ $i -lt $1 ]; do
    echo $2 > $((i / {FILES_IN_DIRECTORY}))/$i; i=$((i + 1)); done"""
COPIED = 10_000
CREATE = f"mkdir -p $(seq 0 {COPIED // FILES_IN_DIRECTORY - 1}); {REWRITE}"
SYNCS = """
import os, time
fd = os.open("data", os.O_RDWR)
os.pwrite(fd, b"x", 0)
start = time.perf_counter()
for i in range(200):
    os.pwrite(fd, os.urandom(4096), i * 77 * 4096)
    os.fsync(fd)
print((time.perf_counter() - start) / 200)
"""
IN_HOME = """
import os, sqlite3, tempfile, time
os.chdir(tempfile.mkdtemp(dir=os.environ["HOME"]))
def report(count, step):
    start = time.perf_counter()
    for i in range(count):
        step(i)
    print((time.perf_counter() - start) / count)
def cache(i):
    os.makedirs(str(i % 100), exist_ok=True)
    with open("draft", "xb") as file:
        file.write(bytes(3000))
    os.rename("draft", f"{i % 100}/{i}")
report(5000, cache)
db = sqlite3.connect("db", isolation_level=None)
db.executescript("pragma journal_mode = wal; pragma synchronous = normal; create table t(x)")
report(2000, lambda i: db.execute("insert into t values (1)"))
report(2000, lambda i: db.execute("select max(rowid) from t").fetchall())
"""


def make_workspace(root: Path, count: int) -> Path:
    """Files that no run changes are empty, and so are quick to remove."""
    for number in range(count):
        directory = root / str(number // FILES_IN_DIRECTORY)
        if number % FILES_IN_DIRECTORY == 0:
            directory.mkdir(parents=True)
        (directory / str(number)).write_text("old\n" if number < COPIED else "")
    return root


def time_run(workspace: Path, changed: int, option: str, script: str = REWRITE) -> float:
    """Checks that the option did its work."""
    mark = str(time.monotonic_ns())
    command = [CORDON, "run", "-q", "--workspace", str(workspace), *OPTIONS[option],
               "sh", "-c", script, "sh", str(changed), mark]
    start = time.perf_counter()
    listed = subprocess.run(command, check=True, stderr=subprocess.PIPE).stderr
    seconds = time.perf_counter() - start
    last = workspace / str((changed - 1) // FILES_IN_DIRECTORY) / str(changed - 1)
    if (listed.count(b"\n") != (changed if option == "--diff" else 0)
            or (last.exists() and last.read_text() == mark + "\n") != (option == "--commit")):
        sys.exit(f"{option} gave the wrong result")
    return seconds


def compare_sizes(scratch: Path, rounds: int) -> None:
    workspaces = {files: make_workspace(scratch / str(files), files) for files in dict(SIZES)}
    print(f"\n{'files':>8} {'changed':>8}" + "".join(f"{option:>12}" for option in OPTIONS))
    for files, changed in SIZES:
        samples = [[time_run(workspaces[files], changed, option) for option in OPTIONS]
                   for _ in range(rounds)]
        medians = [statistics.median(column) for column in zip(*samples)]
        print(f"{files:8} {changed:8}" + "".join(f"{1e3 * value:9.1f} ms" for value in medians))


def time_copy(source: Path, target: Path) -> float:
    start = time.perf_counter()
    subprocess.run(["cp", "-aT", source, target], check=True)
    return time.perf_counter() - start


def copy_and_commit(source: Path, place: Path) -> list[float]:
    """For new files and then for changed ones: `cp -a`, a plain run and one that commits."""
    copy, workspace = place / "copy", place / "workspace"
    workspace.mkdir(parents=True)
    times = []
    for script in CREATE, REWRITE:
        os.sync()
        times += [time_copy(source, copy), time_run(workspace, COPIED, "neither", script)]
        os.sync()
        times.append(time_run(workspace, COPIED, "--commit", script))
    return times


def compare_with_copy(scratch: Path, rounds: int) -> None:
    source = make_workspace(scratch / "source", COPIED)
    # Nothing is removed meanwhile: ext4 is slow to make files where it has just freed inodes.
    samples = [copy_and_commit(source, scratch / f"round{i}") for i in range(rounds)]
    medians = [statistics.median(column) for column in zip(*samples)]
    titles = "cp -a", "whole run", "commit", "/ cp -a", "/ new copy"
    print(f"{COPIED:<8}" + "".join(f"{title:>12}" for title in titles))
    for kind, (copy, plain, whole) in ("new", medians[:3]), ("changed", medians[3:]):
        commit = whole - plain
        print(f"{kind:8}" + "".join(f"{1e3 * value:9.1f} ms" for value in (copy, whole, commit))
              + f"{commit / copy:11.2f}x{commit / medians[0]:11.2f}x")


def compare_syncs(scratch: Path, rounds: int) -> None:
    (scratch / "data").write_bytes(os.urandom(64 << 20))
    python = [sys.executable, "-c", SYNCS]
    through = [CORDON, "run", "-v", f"{scratch}:/v:through", "-w", "/v", *python]
    samples = [[float(subprocess.check_output(command, cwd=scratch))
                for command in (python, through)] for _ in range(rounds)]
    native, sandboxed = (statistics.median(column) for column in zip(*samples))
    print(f"\nwrite and fsync in 64 MiB: native {1e3 * native:.2f} ms,"
          f" :through {1e3 * sandboxed:.2f} ms")


def compare_homes(scratch: Path, rounds: int) -> None:
    python = ["/usr/bin/python3", "-c", IN_HOME]
    environment = {**os.environ, "HOME": str(scratch), "XDG_DATA_HOME": str(scratch)}
    samples = [[float(seconds) for command in (python, [CORDON, "run", "--home=bench", *python])
                for seconds in subprocess.check_output(command, env=environment).split()]
               for _ in range(rounds)]
    medians = [statistics.median(column) for column in zip(*samples)]
    jobs = "a new file", "a SQLite write", "a SQLite read"
    for job, native, sandboxed in zip(jobs, medians, medians[len(jobs):]):
        print(f"{job}: native {1e6 * native:.0f} us, --home {1e6 * sandboxed:.0f} us,"
              f" {sandboxed / native:.1f}x")


def main() -> None:
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    with tempfile.TemporaryDirectory(prefix="cordon-bench-") as scratch:
        os.environ["XDG_STATE_HOME"] = scratch
        compare_with_copy(Path(scratch), rounds)
        compare_sizes(Path(scratch), rounds)
        compare_syncs(Path(scratch), rounds)
        compare_homes(Path(scratch), rounds)


if __name__ == "__main__":
    main()
