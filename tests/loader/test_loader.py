"""Every kind of program loads and behaves as on Linux, and its calls skip SIGSYS."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

SOURCES = Path(__file__).parent
COMPILERS = {
    "pie": ["gcc", "-pie", "-fPIE"],
    "fixed": ["gcc", "-no-pie", "-fno-PIE"],
    "static": ["gcc", "-static", "-s"],
    "static-pie": ["gcc", "-static-pie"],
    "musl": ["musl-gcc"],
    "musl-static": ["musl-gcc", "-static", "-s"],
    "go": ["go", "build"],
}
C_KINDS = [kind for kind in COMPILERS if kind != "go"]
HOT_CALLS = ["read", "write", "close"]  # tests/loader/ordinary.* make each a thousand times
STUB_BASE = 0x550000000000


@pytest.fixture(scope="session")
def compiled(stage):
    def compile_once(name, kind):
        program = stage.directory / f"{name}-{kind}"
        if not program.exists():
            source = SOURCES / (f"{name}.go" if kind == "go" else f"{name}.c")
            options = [] if kind == "go" else ["-O2", "-pthread"]
            subprocess.run([*COMPILERS[kind], *options, "-o", program, source], check=True)
        return program

    return compile_once


def trapped_calls(cordon, *command, **options):
    """How often each call that the command made came by SIGSYS."""
    result = cordon.run("--stats", *command, **options)
    assert result.returncode == 0, result.stderr
    heading, *rows = (line.split() for line in result.stderr.splitlines())
    column = heading.index("trapped")
    return {row[0]: int(row[column]) for row in rows if len(row) == len(heading)}


def skips_sigsys(cordon, *command, **options):
    trapped = trapped_calls(cordon, *command, **options)
    return all(trapped[call] < 10 for call in HOT_CALLS)


@pytest.mark.parametrize("kind", COMPILERS)
def test_program_runs_as_on_linux(cordon, compiled, kind):
    program = compiled("ordinary", kind)
    expected = "2000 child <nil>\n" if kind == "go" else "last 1 5 10 7 0 2000\n"
    assert cordon.native(program, "last").stdout == expected
    assert cordon.output(program, "last") == expected


@pytest.mark.parametrize("kind", COMPILERS)
def test_calls_skip_sigsys(cordon_as_each_user, compiled, kind):
    assert skips_sigsys(cordon_as_each_user, compiled("ordinary", kind))


def test_calls_trap_with_fast_paths_off(cordon_once, compiled):
    trapped = trapped_calls(cordon_once, "--fast-paths=off", compiled("ordinary", "pie"))
    assert all(trapped[call] >= 1000 for call in HOT_CALLS)


@pytest.mark.parametrize("kind", C_KINDS)
def test_program_may_read_copy_edit_and_generate_code(cordon_once, compiled, kind):
    program = compiled("introspect", kind)
    expected = "reads 1\ndata 1\ncopies 1\ncopies two 1\ngenerates 1\nedits 1\n"
    assert cordon_once.native(program).stdout == expected
    assert cordon_once.output(program) == expected


def test_loader_run_as_a_program(cordon_once):
    assert cordon_once.output("/lib64/ld-linux-x86-64.so.2", "/bin/echo", "hello") == "hello\n"


@pytest.mark.parametrize("address", [STUB_BASE, STUB_BASE + (4 << 30), 0])
def test_program_over_cordon_or_page_zero_is_refused(cordon_once, address):
    magic = b"\x7fELF\2\1\1"
    header = struct.pack("<16sHHIQQQIHHH6x", magic, 2, 62, 1, address, 64, 0, 0, 64, 56, 1)
    load = struct.pack("<IIQQQQQQ", 1, 7, 0, address, 0, 120, 120, 4096)
    program = cordon_once.scratch / "program"
    program.write_bytes(header + load)
    program.chmod(0o755)
    result = cordon_once.run(program)
    assert result.returncode == 126
    assert "format" in result.stderr


class Cache:
    def __init__(self, cordon):
        self.env = {"XDG_CACHE_HOME": str(cordon.scratch / "cache")}
        self.directory = cordon.scratch / "cache/cordon"

    def entries(self):
        return {path.name: path.stat().st_ino for path in self.directory.iterdir()}


def test_cache_is_filled_once_by_concurrent_runs(cordon_as_each_user):
    cordon, cache = cordon_as_each_user, Cache(cordon_as_each_user)
    runs = [cordon.start("/bin/echo", "done", env=cache.env) for _ in range(4)]
    assert [run.communicate()[0] for run in runs] == ["done\n"] * 4
    entries = cache.entries()
    assert len(entries) == 2  # libc and its loader
    cordon.output("/bin/true", env=cache.env)
    assert cache.entries() == entries


def test_calls_skip_sigsys_without_a_cache(cordon_once, compiled):
    env = {"XDG_CACHE_HOME": "/dev/null/cache"}
    assert skips_sigsys(cordon_once, compiled("ordinary", "pie"), env=env)


def test_truncated_entries_are_replaced(cordon_once, compiled):
    cache = Cache(cordon_once)
    cordon_once.output("/bin/true", env=cache.env)
    sizes = {path: path.stat().st_size for path in cache.directory.iterdir()}
    for path in sizes:
        path.chmod(0o600)
        os.truncate(path, 5000)
        path.chmod(0o400)
    assert skips_sigsys(cordon_once, compiled("ordinary", "pie"), env=cache.env)
    assert {path: path.stat().st_size for path in cache.directory.iterdir()} == sizes


def test_what_a_guest_wrote_stays_out_of_the_cache(cordon_once):
    cache = Cache(cordon_once)
    cordon_once.output("/bin/true", env=cache.env)
    entries = cache.entries()
    script = "cp /bin/busybox /tmp && /tmp/busybox echo ran"
    assert cordon_once.output("sh", "-c", script, env=cache.env) == "ran\n"
    assert cache.entries() == entries


def test_program_replaced_in_place_gets_a_new_image(cordon_once, compiled):
    program = cordon_once.scratch / "program"
    for name, start in [("ordinary", "last 1"), ("introspect", "reads 1")]:
        shutil.copy(compiled(name, "static"), program)
        assert cordon_once.output(program, "last").startswith(start)
