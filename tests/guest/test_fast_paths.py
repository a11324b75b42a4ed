"""The fast paths answer, and nobody can tell. docs/fast-paths.md says what they are."""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.driver import ROOT, TIMEOUT, Cordon

SEEDS = range(int(os.environ.get("SEEDS", 3)))
MODELS = sorted((ROOT / "tests/models").glob("*.pml"))


def make_host_files(cordon: Cordon, name: str, seed: int) -> Path:
    """Three of the stress test's four files: one is tiny, and one too long to be read ahead."""
    directory = cordon.scratch / name
    directory.mkdir()
    dice = random.Random(seed)
    for number, size in enumerate([10, 20_000, 200_000]):
        (directory / f"f{number}").write_bytes(dice.randbytes(size))
    return directory


def files_in(directory: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mode", ["memory", "rw", "through"])
def test_shared_files_end_as_on_linux(cordon_once: Cordon, mode: str, seed: int) -> None:
    stress = [cordon_once.stage.program("tests/shared_files"), "--helper", "run", seed, 300]
    native = make_host_files(cordon_once, "native", seed)
    before = files_in(native)
    expected = cordon_once.native(*stress, cwd=native)
    assert expected.returncode == 0, expected.stderr

    for paths in ("on", "off"):
        directory = make_host_files(cordon_once, paths, seed)
        if mode == "memory":
            where = ["-v", f"{directory}:/in:ro", "-v", f"{stress[0]}:{stress[0]}:ro", "-w", "/tmp",
                     "sh", "-c", 'cp /in/* . && exec "$@"', "sh"]
        else:
            where = ["-v", f"{directory}:/work:{mode}", "-w", "/work"]
        assert cordon_once.output(f"--fast-paths={paths}", *where, *stress) == expected.stdout
        assert files_in(directory) == (before if mode == "memory" else files_in(native))


def test_an_open_file_reads_as_the_user_has_just_written_it(cordon: Cordon) -> None:
    file = cordon.scratch / "f"
    file.write_text("0")
    script = """
import os
for _ in range(20):
    fd = os.open("/in/f", os.O_RDONLY)
    for _ in range(8):
        print("waiting", flush=True)
        input()
        print(os.pread(fd, 999, 0).decode(), flush=True)"""
    guest = cordon.start("-v", f"{cordon.scratch}:/in:ro", "python3", "-SIc", script)
    for number in range(1, 161):
        assert guest.stdout.readline() == "waiting\n"
        text = str(number % 10) * (1 + number // 2)
        with file.open("r+") as stream:
            stream.write(text)
        print(file=guest.stdin, flush=True)
        assert guest.stdout.readline() == text + "\n"


def answered_by_the_stub(cordon: Cordon, *command: str | Path) -> dict[str, int]:
    result = cordon.run("--stats", *command)
    assert result.returncode == 0, result.stderr
    heading, *rows = (line.split() for line in result.stderr.splitlines())
    return {row[0]: int(row[heading.index("in-guest")]) for row in rows if len(row) == len(heading)}


def test_a_shared_file_that_is_read_often_needs_no_call(cordon_once: Cordon) -> None:
    (cordon_once.scratch / "f").write_bytes(bytes(100_000))
    answered = answered_by_the_stub(cordon_once, "-v", f"{cordon_once.scratch}:/in:ro",
                                    "dd", "if=/in/f", "of=/dev/null", "bs=100", "status=none")
    assert answered["read"] >= 900


@pytest.mark.parametrize("case, calls", [
    ("mailbox", "geteuid rt_sigprocmask"), ("memo", "stat open"),
    ("descriptor_lease", "lseek read fstat"), ("listing", "getdents64"),
    ("journal", "write pwrite64"), ("closes", "close"),
    ("pipe_ring", "read write"), ("socket_ring", "sendto recvfrom"), ("socket_poll", "poll")])
def test_the_stub_answers_nearly_every_call(cordon_once: Cordon, case: str, calls: str) -> None:
    program = cordon_once.stage.program("tests/repeated_calls")
    answered = answered_by_the_stub(cordon_once, program, case)
    assert {call: answered[call] for call in calls.split() if answered[call] < 900} == {}


def errors_in(model: Path, fault: str | None, directory: Path) -> int:
    """Has spin try every interleaving."""
    shutil.copy(model, directory)
    for command in (["spin", *([f"-D{fault}"] if fault else []), "-a", model.name],
                    ["cc", "-w", "-DSAFETY", "-o", "pan", "pan.c"], ["./pan", "-w20"]):
        report = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True,
                                timeout=TIMEOUT).stdout
    assert "depth too small" not in report
    return int(re.findall(r"errors: (\d+)", report)[0])


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.stem)
def test_the_protocol_holds_and_needs_each_of_its_steps(model: Path, tmp_path: Path) -> None:
    faults = sorted(set(re.findall(r"FAULT_\w+", model.read_text())))
    assert faults and errors_in(model, None, tmp_path) == 0
    assert [fault for fault in faults if not errors_in(model, fault, tmp_path)] == []
