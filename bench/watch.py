"""Times how soon a watcher hears of an edit on the host, and what watching costs, beside native.

usage: ./dev bench-watch [ROUNDS]. An edit is timed until the watcher has read the new bytes, and
has sent them back.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CORDON = os.environ.get("CORDON", "cordon")
FILES = 4  # in each directory
IDLE_SECONDS = 3
WATCHER = """
import ctypes, os, struct
libc = ctypes.CDLL(None)
events = libc.inotify_init()
paths = {libc.inotify_add_watch(events, path, 8): path for path, _, _ in os.walk(b".")}
print(len(paths), flush=True)
while data := os.read(events, 4096):
    name = paths[struct.unpack_from("i", data)[0]] + b"/" + data[16:].rstrip(b"\\0")
    os.write(1, open(name, "rb").read())
"""


def make_tree(top: Path, count: int) -> list[Path]:
    directories = [top / f"{number // 50}/{number % 50}" for number in range(count)]
    for directory in directories:
        directory.mkdir(parents=True)
        for number in range(FILES):
            (directory / str(number)).touch()
    return directories


def processor_seconds(pid: int) -> float:
    """Of a process, and of all below it."""
    total = 0.0
    for task in Path(f"/proc/{pid}/task").iterdir():
        total += int((task / "schedstat").read_text().split()[0]) / 1e9
        total += sum(map(processor_seconds, map(int, (task / "children").read_text().split())))
    return total


def measure(prefix: list[str], top: Path, directories: list[Path], rounds: int) -> list[float]:
    """In milliseconds: the start, the first, median and slowest edit, and each idle second."""
    choose, delays, start = random.Random(1), [], time.perf_counter()
    with subprocess.Popen([*prefix, "/usr/bin/python3", "-SIc", WATCHER], cwd=top, text=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as watcher:
        assert watcher.stdout and int(watcher.stdout.readline()) > len(directories)
        ready = time.perf_counter() - start
        for number in range(rounds):
            time.sleep(choose.uniform(0.005, 0.02))
            start = time.perf_counter()
            (choose.choice(directories) / "0").write_text(f"{number}\n")
            if watcher.stdout.readline() != f"{number}\n":
                raise SystemExit("the watcher read old bytes")
            delays.append(time.perf_counter() - start)
        time.sleep(1)
        before = processor_seconds(watcher.pid)
        time.sleep(IDLE_SECONDS)
        idle = (processor_seconds(watcher.pid) - before) / IDLE_SECONDS
        watcher.terminate()
    return [1e3 * each for each in
            (ready, delays[0], statistics.median(delays), max(delays), idle)]


def main() -> None:
    rounds = int(sys.argv[1]) if sys.argv[1:] else 200
    print(f"{'directories':>11}  {'':34}{'cordon':>12}{'native':>12}")
    for count in 10, 5000:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as top:
            directories = make_tree(Path(top), count)
            ours = measure([CORDON, "run", "--workspace", "."], Path(top), directories, rounds)
            native = measure([], Path(top), directories, rounds)
        titles = ("start and watch all", "edit, first", "edit, median", "edit, slowest",
                  "CPU in an idle second")
        for title, mine, theirs in zip(titles, ours, native):
            ratio = f"{mine / theirs:8.1f}x" if theirs else ""
            print(f"{count:11}  {title:34}{mine:9.2f} ms{theirs:9.2f} ms{ratio}", flush=True)


if __name__ == "__main__":
    main()
