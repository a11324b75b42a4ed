"""Times writing 2 GiB through the spill under -m 512m, beside the same on the host.

usage: ./dev bench-spill [ROUNDS]. Both write to the disk of the current directory, and take turns.
Each figure is the median time of a whole command, which ends by removing what it wrote.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

CORDON = os.environ.get("CORDON", "cordon")
TOTAL = 2 << 30
JOBS = {
    "one file, 1 MiB a write": (1, 1 << 20),
    "one file, 8 KiB a write": (1, 8 << 10),
    "256 files, 64 KiB a write": (256, 64 << 10),
}
WRITER = f"""
import os, sys
files, data = int(sys.argv[1]), os.urandom(int(sys.argv[2]))
for name in map(str, range(files)):
    fd = os.open(name, os.O_CREAT | os.O_WRONLY)
    for _ in range({TOTAL} // files // len(data)):
        os.write(fd, data)
    os.close(fd)
assert sum(os.stat(str(name)).st_blocks for name in range(files)) * 512 >= {TOTAL}
for name in map(str, range(files)):
    os.unlink(name)
"""


def timed(command: list[str], directory: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=directory, check=True)
    return time.perf_counter() - start


def main() -> None:
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 5
    print(f"{'':28}{'native':>9}{'cordon':>9}")
    with tempfile.TemporaryDirectory(dir=".") as directory:
        sandbox = [CORDON, "run", "-q", "-m", "512m", "--spill", "."]
        for title, job in JOBS.items():
            writer = ["/usr/bin/python3", "-SIc", WRITER, *map(str, job)]
            pairs = [(timed(writer, directory), timed(sandbox + writer, directory))
                     for _ in range(rounds)]
            native, ours = (statistics.median(times) for times in zip(*pairs))
            print(f"{title:28}{native:7.2f} s{ours:7.2f} s{ours / native:7.2f}x", flush=True)


if __name__ == "__main__":
    main()
