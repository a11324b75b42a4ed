"""Programs in the language of syscalls.c: a scene that is set up, then calls made in it."""

import random
import re
import struct
from collections.abc import Iterator
from pathlib import Path

import scenes
from scenes import BUFFER, HERE, RECORDS, Call, Value

JOURNAL, SCRIBBLE, DEED, FAIL_ALLOCATION, PASS_TIME, INTERRUPT, KILL, REFUSE_CLONE = range(24, 32)
DEEDS = "speak drain leave connected incoming signal type ask".split()

PATHS = """a b d d/a d/b d/e l l/a . .. / /program /script /tmp /tmp/a /tmp/b /tmp/d /dev /dev/null
    /dev/zero /dev/tty /dev/ptmx /dev/pts/0 /dev/shm/a /dev/urandom /dev/fd/1 /proc /proc/self/fd
    /proc/self/fd/1 /proc/self/fdinfo/1 /proc/self/cwd /proc/self/exe /proc/self/maps /proc/2/stat
    /proc/self/status /proc/self/task /proc/self/comm /proc/self/mem /proc/net/unix /proc/net/tcp
    /proc/mounts /proc/meminfo /proc/locks /proc/sys/kernel /sys/devices/system/cpu
    user.a""".split()
IOCTLS = [*range(0x5401, 0x5430), 0x5441, 0x5451, 0x5452, 0x80045430, 0x40045431, 0x8912, 0x8913]
FLAGS = [0o102, 0o1102, 0o2002, 0o4000, 0o200000, 0o10000000, 0o20200002, 0o10666, 0x1000, 0x100]


class Writer:
    """Encodes one program. Pointers take the slots in turn, but for BUFFER's."""

    def __init__(self, numbers: dict[str, int]) -> None:
        self.numbers = numbers
        self.slot = 0

    def value(self, value: Value) -> bytes:
        if isinstance(value, tuple):
            return bytes(value)
        if isinstance(value, int):
            return self.number(value)
        slot = self.slot = (self.slot + 1) % 15
        if isinstance(value, list):
            return bytes([0xE0 + slot, len(value)]) + b"".join(map(self.value, value))
        data = value.encode() if isinstance(value, str) else value
        return bytes([0xD0 + slot, len(data)]) + data

    @staticmethod
    def number(value: int) -> bytes:
        if -16 <= value < 0xA0:
            return bytes([value if value >= 0 else 0x9F - value])
        size = 0 if value < 1 << 16 else 1 if value < 1 << 32 else 2
        return bytes([0xB0 + size]) + value.to_bytes(2 << size, "little")

    def call(self, thread: int, name: str, arguments: list[Value]) -> bytes:
        if name in DEEDS:
            return bytes([DEED * 8 + DEEDS.index(name)]) + self.value(arguments[0])[1:]
        if name == "refuse clones":
            return bytes([REFUSE_CLONE * 8 + 7])
        if name.endswith(" by 1"):
            return self.call(1, name.split()[0], arguments)
        if name.startswith("journaled "):
            return self.call(JOURNAL * 8 + thread, name.split()[1], arguments)
        head = struct.pack("<BHB", thread, self.numbers[name], len(arguments))
        return head + b"".join(map(self.value, arguments))


def pick_value(kind: str, dice: random.Random) -> Value:
    if kind == "FD":
        return HERE if dice.randrange(8) == 0 else dice.choice([0, 0, 1, 1, 2, 3, 4])
    if kind == "STR":
        return dice.choice(PATHS[: dice.choice([8, len(PATHS)])])
    if kind == "SIGNAL":
        return dice.choice([0, 9, 10, 17, 18, 19, 34])
    if re.match("PTR|IN\\(|INOUT|OUT|BUF|ARRAY", kind):
        pointers: list[Value] = [0, BUFFER, BUFFER, [dice.randrange(40)], *dice.sample(RECORDS, 3)]
        return dice.choice(pointers)
    return dice.choice([0, 0, 0, 1, 1, 2, 8, 16, -1, dice.randrange(40), dice.choice(FLAGS)])


def pick_call(table: list[tuple[str, list[str]]], dice: random.Random) -> Call:
    name, kinds = dice.choice(table)
    arguments = [pick_value(kind, dice) for kind in kinds if kind != "NONE"]
    if name == "ioctl":
        arguments[1:] = [dice.choice(IOCTLS), dice.choice(RECORDS)]
    if name.endswith("ctl") and name[:3] in ("sem", "shm", "msg"):
        commands: list[Value] = [dice.randrange(21), BUFFER]
        arguments[-2:] = commands
    if name == "ptrace":
        arguments[:2] = [dice.choice([*range(18), *range(0x4200, 0x4208)]), dice.choice([2, 3])]
    if name == "prctl":
        arguments[:] = [dice.randrange(60), dice.choice(RECORDS) if dice.randrange(2) else 1]
    if name == "fcntl":
        arguments[1:] = [dice.choice([*range(18), 36, 37, 38, *range(1024, 1035)]), [1, 0, 9, 0]]
    if name.endswith("sockopt"):
        arguments[1:4] = [dice.choice([0, 1, 1, 6, 41]), dice.randrange(80), [1, 1]]
    return name, arguments


def pick_event(writer: Writer, dice: random.Random) -> bytes:
    """Usually nothing."""
    kind = dice.randrange(SCRIBBLE, 120)
    first = bytes([kind * 8 + dice.randrange(8)]) if kind <= REFUSE_CLONE else b""
    if kind == SCRIBBLE:
        place = bytes([dice.randrange(6), dice.randrange(3), dice.randrange(32)])
        return first + place + writer.value(pick_value(dice.choice(["PTR", "INT"]), dice))
    if kind == DEED:
        return first + b"\2" + dice.randbytes(2)
    return first + (bytes([dice.randrange(4)]) if kind == FAIL_ALLOCATION else b"")


def read_table(path: Path) -> list[tuple[str, list[str]]]:
    text = path.read_text()
    for name in re.findall(r'#include "(.+)"', text):
        text += (path.parents[2] / name).read_text()
    rows = re.findall(r'SYSCALL\((\w+),\s*\w+,\s*\((.*?)\),\s*"', text, re.DOTALL)
    return [(name, re.findall(r"(\w+\(?)[^,]*,?\s*", kinds)) for name, kinds in rows]


def call_seeds(root: Path, dice: random.Random) -> Iterator[bytes]:
    header = Path("/usr/include/x86_64-linux-gnu/asm/unistd_64.h").read_text()
    numbers = {name: int(nr) for name, nr in re.findall(r"__NR_(\w+) (\d+)", header)}
    paths = [f"{top}/{name}" for top, names in scenes.MADE_UP.items() for name in names.split()]
    plans = [(0, areas, scene, 15) for areas, scene in scenes.SCENES]
    plans += [(stdio, areas, scene, 15) for stdio, areas, scene in scenes.STDIO_SCENES]
    plans += [(0, "descriptors processes", scenes.reading_scene(path), 2) for path in paths]
    for stdio, areas, scene, programs in plans:
        tables = [read_table(root / f"sentry/sys/{area}.def") for area in areas.split()]
        rows = [row for table in tables for row in table]
        table = [row for row in rows if row[0] in numbers] + [("ioctl", ["FD"])] * (len(rows) // 8)
        for _ in range(programs):
            writer = Writer(numbers)
            setup = scene + dice.sample(scenes.EXTRAS, dice.randrange(4))
            steps = [writer.call(0, *step) for step in setup]
            for _ in range(25):
                steps.append(pick_event(writer, dice))
                steps.append(writer.call(dice.randrange(4), *pick_call(table, dice)))
            flags = dice.choice([0, 0, 0, 1, 2, 4, 8, 16])
            yield bytes([flags | stdio << 5]) + b"".join(steps)
