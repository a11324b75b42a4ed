"""Fills or changes the current directory with files that an archive finds hard: SEED COUNT."""

import contextlib
import os
import random
import shutil
import sys

rng = random.Random(int(sys.argv[1]))

PREFIXES = [b"", b"", b".wh.", b".wh..wh.", b".wh..wh..opq", b".wh..wh.cordon",
            b".wh..wh.cordon.wh.", b"GNUSparseFile.0", b"PaxHeader", b"\xff\xfe", b"caf\xc3\xa9",
            b"\n", b"\\", b"-", b" ", b"="]
TIMES = [0, 1, -1, -1_500_000_000, -10**18, 10**9 - 1, 2**31 * 10**9, 2**33 * 10**9 + 7]


def new_name() -> bytes:
    prefix = rng.choice(PREFIXES)
    size = rng.choice([len(prefix) or 1, 20, 99, 100, 101, 155, 251, 252, 255])
    return prefix + bytes(rng.choices(b"ab\xe9", k=size - len(prefix)))


def write(path: bytes) -> None:
    with open(path, "wb") as file:
        for _ in range(rng.choice([0, 1, 1, 3])):
            file.seek(rng.choice([0, 0, 511, 70_000, 300_000]), os.SEEK_CUR)
            file.write(rng.randbytes(rng.choice([1, 512, 5000])))
        file.truncate(file.tell() + rng.choice([0, 0, 1, 200_000]))


def step() -> None:
    paths = sorted(os.path.join(parent, name) for parent, directories, files in os.walk(b".")
                   for name in directories + files)
    places = [b".", *(path for path in paths if os.path.isdir(path) and not os.path.islink(path))]
    files = [path for path in paths if path not in places]
    new = os.path.join(rng.choice(places), new_name())
    action = rng.choices("wdDslrmt", [6, 2, 0.3, 2, 2, 2, 2, 2])[0] if files else "w"
    if os.path.lexists(new) or len(new) > 3300:
        return
    if action == "w":
        write(new)
    elif action in "dD":
        while action == "D" and len(new) < 2800:
            new = os.path.join(new, new_name())
        os.makedirs(new)
    elif action == "s":
        os.symlink(b"to/" + b"/".join(new_name() for _ in range(rng.choice([1, 12]))), new)
    elif action == "l":
        os.link(rng.choice(files), new, follow_symlinks=False)
    elif action == "r":
        path = rng.choice(paths)
        shutil.rmtree(path) if path in places else os.unlink(path)
    elif action == "m":
        with contextlib.suppress(OSError):  # into itself
            os.rename(rng.choice(paths), os.path.join(b".", os.path.basename(new)))
    else:
        os.utime(rng.choice(files), ns=(0, rng.choice(TIMES)), follow_symlinks=False)


for _ in range(int(sys.argv[2])):
    step()
