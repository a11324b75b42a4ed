"""Changes files at random on a disk that is too small, and checks that all that was taken stays."""

import ctypes
import errno
import mmap
import os
import random
import sys

PAGE = 4096
PUNCH_HOLE = 3
libc = ctypes.CDLL(None, use_errno=True)
random.seed(sys.argv[1])
# A number for each page; a hole's is 0.
files: dict[str, list[int]] = {str(name): [] for name in range(24)}


def content(pages: list[int]) -> bytes:
    return b"".join(number.to_bytes(8, "little") * (PAGE // 8) for number in pages)


def put(pages: list[int], at: int, new: list[int]) -> None:
    pages += [0] * (at - len(pages) if new else 0)
    pages[at:at + len(new)] = new


def fresh(count: int) -> list[int]:
    first = random.getrandbits(40) + 1
    return list(range(first, first + count))


def write(fd: int, pages: list[int], at: int, count: int) -> None:
    at, piece = random.choice([at, len(pages)]), random.choice([1, 2, 16, 80])
    for at in range(at, at + count, piece):
        new = fresh(piece)
        done = os.pwrite(fd, content(new), at * PAGE) // PAGE
        put(pages, at, new[:done])
        if done < piece:
            break


def store(fd: int, pages: list[int], at: int, count: int) -> None:
    if new := fresh(min(count, len(pages) - at, 64)):
        with open(f"/proc/self/fd/{fd}", "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
            view[at * PAGE:(at + len(new)) * PAGE] = content(new)
        put(pages, at, new)


def truncate(fd: int, pages: list[int], at: int, count: int) -> None:
    os.ftruncate(fd, at * PAGE)
    pages[:] = (pages + [0] * at)[:at]


def allocate(fd: int, pages: list[int], at: int, count: int) -> None:
    os.posix_fallocate(fd, at * PAGE, count * PAGE)
    pages += [0] * (at + count - len(pages))


def punch(fd: int, pages: list[int], at: int, count: int) -> None:
    if libc.fallocate(fd, PUNCH_HOLE, ctypes.c_long(at * PAGE), ctypes.c_long(count * PAGE)):
        raise OSError(ctypes.get_errno(), "punch")
    pages[at:at + count] = [0] * len(pages[at:at + count])


def check(name: str) -> None:
    pages = files[name]
    with open(name, "rb") as file:
        for at in range(0, len(pages), 64):
            assert file.read(64 * PAGE) == content(pages[at:at + 64]), (name, at)
        assert not file.read(1), name


refusals = 0
for name in files:
    os.mknod(name)
for _ in range(int(sys.argv[2])):
    name = random.choice(list(files))
    change = random.choice([write] * 5 + [store, truncate, allocate, punch])
    fd = os.open(name, os.O_WRONLY)
    try:
        change(fd, files[name], random.randrange(1500), random.randrange(1, 1000))
    except OSError as error:
        assert error.errno == (errno.ENOMEM if change is store else errno.ENOSPC), error
        refusals += 1
        check(name)
    os.close(fd)
for name in files:
    check(name)
print(refusals)
