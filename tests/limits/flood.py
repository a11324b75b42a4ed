"""flood.py KIND: after two lines of input, makes the sentry hold things until it refuses."""

import ctypes
import errno
import fcntl
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable

MOST = 400_000  # if nothing refuses
libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), "refused")
    return result


def fill(descriptor: int, number: int) -> None:
    os.write(descriptor, bytes(60_000 if number < 2000 else 0))


def watch(number: int) -> None:
    if number % 2000 == 0:
        watchers.append(checked(libc.inotify_init()))
    checked(libc.inotify_add_watch(watchers[-1], b"/tmp/%d" % (number % 2000), 0xFFF))


def lock(number: int) -> None:
    fcntl.lockf(locked[number % len(locked)], fcntl.LOCK_EX, 1, 2 * number)


watchers: list[int] = []
locked: list[int] = []
KINDS: dict[str, Callable[[int], object]] = {
    "inodes": lambda number: os.mkdir(f"/tmp/{number}"),
    "names": lambda number: os.symlink("x" * 200, f"/tmp/{number:0200}"),
    "descriptors": lambda _: checked(libc.eventfd(0, 0)),
    "pipes": lambda number: fill(os.pipe()[1], number),
    "sockets": lambda number: fill([end.detach() for end in socket.socketpair()][0], number),
    "signals": lambda _: checked(libc.sigqueue(os.getpid(), signal.SIGRTMIN, 0)),
    "timers": lambda _: checked(libc.syscall(222, 1, 0, ctypes.create_string_buffer(8))),
    "watches": watch,
    "locks": lock,
}

for limit in resource.RLIMIT_NOFILE, resource.RLIMIT_SIGPENDING:
    resource.setrlimit(limit, resource.getrlimit(limit)[1:] * 2)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
for number in range(2000 if sys.argv[1] == "watches" else 0):
    os.mkdir(f"/tmp/{number}")  # which asks the warden whether there is room
for _ in range(1000 if sys.argv[1] == "locks" else 0):  # so that only a lock can be refused
    locked.append(os.open("/tmp", os.O_TMPFILE | os.O_RDWR))
input()  # the first use of a stream needs the warden
print("ready", flush=True)
input()
try:
    for count in range(MOST):
        KINDS[sys.argv[1]](count)
    print("unlimited", flush=True)
except OSError as error:
    print(errno.errorcode[error.errno or 0], flush=True)
input()
