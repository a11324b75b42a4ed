"""States worth making calls in, and the steps of syscalls.c that set each up."""

import struct
from typing import Union

# A number; a path or bytes, or a list of 64-bit words, to point at; or one of the tags below.
Value = Union[int, str, bytes, list["Value"], tuple[int]]
Call = tuple[str, list[Value]]

HERE, LAST, BUFFERED, BUFFER = (0xB4,), (0xB5,), (0xB7,), (0xCF,)


def pair(low: int, high: int) -> int:
    return low | high << 32


def call(name: str, *arguments: Value) -> Call:
    return name, list(arguments)


UNIX = b"\1\0/tmp/b"
INET = struct.pack("<H", 2) + struct.pack(">HI8x", 80, 0x7F000001)
INET6 = struct.pack("<H", 10) + struct.pack(">HI15xBI", 80, 0, 1, 0)
VECTOR: Value = [BUFFER, 100, b"text\n", 5]
MESSAGE: Value = [0, 0, VECTOR, 2, [24, pair(1, 1), pair(0, 1)], 24, 0]
FORK, PIPE = call("fork"), call("pipe2", BUFFER, 0)
THREAD = call("clone", 0x3D0F00, BUFFER, BUFFER, BUFFER)
HANDLER = call("rt_sigaction", 10, [0x401000, 0x14000004, 0x401000, 0], 0, 8)
EXTRAS = [FORK, THREAD, HANDLER]
TIMES: Value = [0, 1000, 0, 1000]
RECORDS: list[Value] = [UNIX, INET, INET6, VECTOR, MESSAGE, TIMES, [pair(0, 5), 5], [1]]


def stream_scene(family: int, address: bytes) -> list[Call]:
    return [
        *[call("socket", family, 1, 0)] * 2,
        call("bind", 0, address, len(address)),
        call("listen", 0, 1),
        call("connect", 1, address, len(address)),
        call("accept", 0, 0, 0),
        call("write", 1, BUFFER, 5000),
    ]


def datagram_scene(family: int, address: bytes) -> list[Call]:
    return [
        *[call("socket", family, 2, 0)] * 2,
        call("bind", 0, address, len(address)),
        call("sendto", 1, BUFFER, 100, 0, address, len(address)),
        call("sendmsg", 1, [address, len(address), VECTOR, 2, 0, 0, 0], 0),
    ]


WATCH = [call("epoll_create1", 0), call("epoll_ctl", LAST, 1, 0, [pair(0x80000005, 0), 0])]
FILES = [
    call("open", "a", 2),
    call("open", "/tmp/a", 0o102, 0o644),
    call("open", "d", 0),
    call("pwrite64", 1, BUFFER, 5000, 300000),
]
PTY = [
    call("open", "/dev/ptmx", 2),
    call("ioctl", 0, 0x40045431, [0]),
    call("open", "/dev/pts/0", 2),
]

RESOLVER = struct.pack("<H", 2) + struct.pack(">HI8x", 53, 0x7F00000B)
QUERY = struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + b"\1a\4test\0\0\1\0\1"

# Each of these is opened, and read or listed, by programs of its own.
MADE_UP = {
    "/proc": """. cmdline cpuinfo filesystems loadavg locks meminfo mounts stat sys/fs sys/kernel
        sys/vm sysvipc/shm thread-self/stat uptime version vmstat 2/stat 2/status 2/fd 2/task""",
    "/proc/self": """auxv cgroup cmdline comm environ fd fdinfo fdinfo/0 limits maps mem mountinfo
        oom_score_adj personality schedstat smaps smaps_rollup stat statm status task wchan""",
    "/proc/net": "dev if_inet6 route tcp tcp6 udp udp6 unix",
    "/sys/devices/system/cpu": ". online cpu0/topology/core_id cpu0/cache/index0/size",
}


def reading_scene(path: str) -> list[Call]:
    """The file is descriptor 0, and the others give /proc something to show."""
    others = [*stream_scene(2, INET), call("socket", 1, 1, 0), FORK, call("shmget", 0, 1, 0o1600)]
    reads = [call("read", 0, BUFFER, 4000), call("getdents64", 0, BUFFER, 4000)]
    return [*others, call("close", 0), call("open", path, 0), *reads]


def ask(op: str, fields: str = "") -> Call:
    """A request from a client of a live sandbox."""
    return call("ask", "\0".join([f"op={op}", *fields.split()]))


def connection_scene(variant: int) -> list[Call]:
    talk = [call("write", 0, BUFFER, 9), call("speak", "hello"), call("write", 0, BUFFER, 99)]
    dial = [call("socket", 2, 0o4001, 0), call("connect", 0, OUTSIDE, 16)]
    return [*dial, call("connected", bytes([variant])), *talk]


OUTSIDE = struct.pack("<H", 2) + struct.pack(">HI8x", 80, 0xC0000201)
ANY = struct.pack("<H", 2) + struct.pack(">HI8x", 80, 0)
PAIR = call("socketpair", 1, 1, 0, BUFFER)
STREAMS = [call("write", 1, BUFFER, 100), call("speak", "one\ntwo"), call("read", 0, BUFFER, 3)]
KEYS = b"a b\x7f\x17\x16\3\t\x12\x15c\r\x13\x11\x1a\4\4"
NEW_FILE = [call("open", "/tmp/a", 0o102, 0o644), call("write", 0, BUFFER, 100)]
NEW_FILE += [call("write", 0, BUFFER, 100), call("lseek", 0, 0, 0), call("read", 0, BUFFER, 9)]
SEMAPHORES = [call("semget", 0, 4, 0o1600), call("semop", 0, [0x100000010000], 1)]
AIO_WRITE: Value = [0, 0, pair(1, 1), "text", 100, 0, 0, 0]
LOCK = call("fcntl", 1, 6, [1, 0, 50, 0])

# The standard streams that these need, as fake_warden.h numbers them. Other scenes have none.
STDIO_SCENES: list[tuple[int, str, list[Call]]] = [
    *((kind, "descriptors streams", STREAMS) for kind in (1, 2, 3)),
    (3, "sockets", STREAMS),
    (4, "descriptors files memory", [*STREAMS, call("open", "/dev/stdin", 0)]),
    (5, "descriptors processes", [call("type", KEYS), *STREAMS, call("open", "/dev/tty", 2)]),
    (5, "descriptors", [call("setpgid", 0, 0), FORK, call("setpgid", 3, 0), call("type", KEYS),
                        call("ioctl", 0, 0x5410, [3])]),
]

# Each with the files of sentry/sys whose calls suit it.
SCENES: list[tuple[str, list[Call]]] = [
    *(("sockets descriptors", connection_scene(variant)) for variant in (1, 2)),
    ("sockets", [call("socket", 2, 1, 0), call("bind", 0, ANY, 16), call("listen", 0, 4),
                 call("incoming", b"P"), call("accept", 0, 0, 0)]),
    ("sockets", [call("socket", 2, 2, 0), call("sendto", 0, BUFFER, 9, 0, OUTSIDE, 16),
                 call("speak", "\0answer")]),
    ("sockets descriptors", [PAIR, PAIR, call("sendmsg", 0, MESSAGE, 0),
                             call("sendmsg", 2, MESSAGE, 0), call("recvmsg", 3, MESSAGE, 0)]),
    ("files descriptors", [*NEW_FILE, call("journaled pwrite64", 0, BUFFER, 9, 200)]),
    ("files", [*FILES, *(call("setxattr", "/tmp/a", f"user.{name}", "b", 1, 0) for name in "ab"),
               call("fcntl", 2, 1026, 0x3F), call("fcntl", 0, 8, 2), call("fcntl", 0, 1024, 0)]),
    ("files descriptors", [*FILES, LOCK, call("fcntl", 1, 6, [2, 9, 9, 0]), FORK,
                           call("fcntl by 1", 1, 7, [1, 0, 9, 0])]),
    ("memory processes", [*FILES, call("mmap", 0x10000, 8192, 3, 0x11, 1, 0), FORK,
                          call("open", "/program", 0), call("mmap", 0, 4096, 5, 2, LAST, 4096)]),
    ("streams descriptors", [call("pipe2", BUFFER, 0o40000), call("writev", 1, VECTOR, 2), PIPE,
                             call("tee", 0, 3, 9, 0), call("splice", 0, 0, 3, 0, 9, 0)]),
    ("descriptors", [*PTY, call("write", 0, KEYS, len(KEYS)), call("read", 1, BUFFER, 99),
                     call("ioctl", 0, 0x5441, 2), call("write", 1, b"a\tb\r\n", 5)]),
    ("processes signals", [FORK, call("ptrace", 0x4206, 3, 0, 0), call("ptrace", 0x4207, 3, 0, 0),
                           call("wait4", -1, 0, 0, 0), call("ptrace", 12, 3, 0, BUFFER)]),
    ("system", [*FILES, call("io_setup", 4, BUFFER), call("io_submit", BUFFERED, 1, [AIO_WRITE]),
                call("io_getevents", BUFFERED, 1, 4, [0], 0)]),
    ("system", [*SEMAPHORES, call("semctl", 0, 0, 17, BUFFER), call("semctl", 0, 0, 13, BUFFER)]),
    ("processes", [ask("exec", "arg=/script env=B=2 user=7:8 group=9 stdin=0 stdout=1 stderr=2"),
                   ask("exec", "arg=/program terminal=1 stdin=0 stdout=1"), ask("ps")]),
    ("processes", [call("execve", "/script", ["a"], [0]), call("signal", b"\xbe")]),
    ("sockets", [*datagram_scene(2, INET), call("sendto", 1, BUFFER, 9, 0x8000, INET, 16)]),
    ("signals streams", [call("rt_sigprocmask", 0, [-1], 0, 8), FORK, call("kill", 2, 34),
                         call("signalfd4", -1, [-1], 8, 0), call("read", 0, BUFFER, 999), *WATCH]),
    ("streams", [PIPE, call("dup2", 0, 1000), call("dup2", 0, 1023), call("fcntl", 0, 0, 2000),
                 call("select", 2000, BUFFER, 0, 0, [0, 0])]),
    ("files", [call("open", "/tmp/a", 0o100, 0o644), call("fcntl", 0, 1024, 0), FORK,
               call("renameat2", HERE, "a", HERE, "script", 2), call("open", "/tmp/a", 2)]),
    ("files", [call("open", "/dev/pts", 0), call("getdents64", 0, BUFFER, 999)]),
    ("files descriptors", [call("open", "/m/b", 0o102, 0o644), *NEW_FILE[1:], *NEW_FILE[1:]]),
    ("system", [call("mq_open", "a", 0o102, 0o600, 0), call("mq_notify", 0, [0, 10]), FORK,
                call("mq_timedsend", 0, "a", 1, 0, 0), call("mq_timedreceive", 0, BUFFER, 8192)]),
    ("processes", [call("refuse clones"), *[FORK] * 128, call("refuse clones"), *[FORK] * 16]),
    ("files", [call("open", "packed", 2), call("open", ".", 0), call("getdents64", 1, BUFFER, 99)]),
    ("files", [call("open", "d/a", 2), call("write", 0, BUFFER, 9), call("link", "d/a", "d/b"),
               call("rename", "d/e", "d/f"), call("symlink", "a", "d/c"), call("fsync", 0)]),
    ("files descriptors", [call("open", "/script", 0), call("close", 0)] * 4),
    ("files descriptors", [call("open", "d", 0o204000), call("getdents64", 0, BUFFER, 999)]),
    ("sockets", [call("socket", 2, 2, 0), call("setsockopt", 0, 0, 11, [1], 4),
                 call("setsockopt", 0, 0, 35, [pair(0x10000E1, 0x100007F)], 8),
                 call("sendto", 0, BUFFER, 9, 0, INET, 16), call("recvmsg", 0, MESSAGE, 0x2000)]),
    ("files", [ask("write", "path=/tmp/d/a parents=1 stdin=0"), call("speak", "text"),
               ask("read", "path=a stdout=1"), ask("list", "path=/tmp"), call("leave", "")]),
    ("files descriptors", FILES),
    ("files descriptors memory", [*FILES, call("mmap", 0, 8192, 3, 1, 1, 0)]),
    ("files", [call("inotify_init1", 0), call("inotify_add_watch", 0, "d", 0xFFF), *FILES]),
    ("files descriptors", [*FILES, call("fcntl", 1, 6, [1, 0, 50, 0]), call("flock", 0, 2)]),
    ("files memory descriptors", [call("memfd_create", "a", 2), call("ftruncate", 0, 9000)]),
    ("files descriptors", [call("open", "/proc/self", 0), call("getdents64", 0, BUFFER, 4000)]),
    ("streams descriptors", [PIPE, PIPE, call("write", 1, BUFFER, 5000), *FILES, *WATCH]),
    ("streams descriptors", [call("eventfd2", 1, 0), call("timerfd_create", 1, 0), *WATCH]),
    ("streams descriptors", [call("mknod", "b", 0o10666, 0), call("open", "b", 2), *WATCH]),
    ("descriptors processes", [*PTY, call("write", 0, b"line\x7f\3\n", 7), *WATCH]),
    ("sockets descriptors", [call("socketpair", 1, 1, 0, BUFFER), call("sendmsg", 0, MESSAGE, 0)]),
    ("sockets descriptors", [call("socketpair", 1, 5, 0, BUFFER), call("sendmsg", 0, MESSAGE, 0)]),
    ("sockets streams", [call("socket", 16, 3, 0), call("write", 0, [pair(32, 0x3010012)], 32)]),
    *(
        ("sockets descriptors", [*scene(family, address), *WATCH])
        for scene in (stream_scene, datagram_scene)
        for family, address in [(1, UNIX), (2, INET), (10, INET6)]
    ),
    ("sockets", [call("socket", 2, 2, 0), call("sendto", 0, QUERY, len(QUERY), 0, RESOLVER, 16)]),
    ("sockets", [call("socket", 2, 1, 0), call("connect", 0, RESOLVER, 16)]),
    ("processes streams", [FORK, call("wait4", -1), call("setsid"), *PTY]),
    ("signals processes", [HANDLER, call("signalfd4", -1, [-1], 8, 0), call("kill", 0, 10)]),
    ("signals processes", [HANDLER, FORK, call("pidfd_open", 2, 0), call("kill", 2, 19)]),
    ("processes memory", [call("vfork"), call("execve", "/script", ["a"], [0]), THREAD]),
    ("system", [call("shmget", 0, 9000, 0o1600), call("shmat", LAST, 0, 0)]),
    ("system", [call("semget", 0, 4, 0o1600), call("semop", LAST, [0x100000010000], 1)]),
    ("system", [call("msgget", 0, 0o1600), call("msgsnd", LAST, [1, 2], 8, 0)]),
    ("system streams", [call("mq_open", "a", 0o102, 0o600, 0), call("mq_timedsend", 0, "a", 1)]),
    ("system signals", [call("timer_create", 1, 0, BUFFER), call("timer_settime", 0, 0, TIMES)]),
]
