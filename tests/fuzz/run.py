"""Builds and runs the fuzz targets. `./dev fuzz` runs it; docs/security.md has examples."""

import argparse
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import allocation_sites, failed_sites, line_coverage
from seeds import ROOT, SEEDS, make_root

BUILD = ROOT / "build/fuzz"
FINDINGS = Path(__file__).parent / "findings"
MUTANTS = 1000  # of each target's seeds, in the short pass

# The code that each target is meant to exercise, for its coverage.
AREAS = {
    "syscalls": ["sentry/sys", "sentry", "vfs", "netstack-shim"],
    "loader": ["loader/elf", "loader/program/program.c", "loader/program/stack.c"],
    "rewriter": ["loader/rewrite", "arch/x86_64/rewrite"],
    "changes": ["abi/stored/change_set.c", "helpers/commit"],
    "certificates": ["sentry/trust/certificates.c", "sentry/trust/keystore.c"],
    "locks": ["helpers/commit/run/locks.c", "helpers/commit/run/turns.c"],
    "dns": ["netstack-shim/dns/dns.c"],
    "http": ["helpers/http", "abi/net/path.c"],
    "proxy": ["helpers/net/proxy/forward.c", "helpers/net/proxy/tunnel.c"],
    "records": ["helpers/net/records.c"],
    "ssh": ["helpers/ssh/messages.c"],
    "names": ["helpers/net/opening.c", "helpers/net/http.c", "helpers/net/tls.c"],
    "warden": ["helpers/net", "warden/net", "warden/oversight", "warden/changes",
               "warden/live/forward.c", "warden/terminal/terminal.c", "warden/monitor.c",
               "warden/services/guest_requests.c", "warden/services/link.c"],
}
# Where a guest can cause an allocation.
ALLOCATING = ["base", "vfs", "netstack-shim", "loader", "sentry", "helpers/http", "helpers/net",
              "warden/oversight"]


def program(target: str) -> Path:
    return BUILD / "tests/fuzz" / target


def build(targets: list[str]) -> None:
    setup = ["meson", "setup", "-Doptimization=1", "-Ddebug=false", str(BUILD), str(ROOT)]
    if (BUILD / "build.ninja").exists():
        setup = ["ninja", "-C", str(BUILD), "reconfigure"]  # sources may have come or gone
    subprocess.run(setup, env={**os.environ, "CC": "clang"}, stdout=subprocess.DEVNULL, check=True)
    programs = [f"tests/fuzz/{target}" for target in targets]
    jobs = str(len(os.sched_getaffinity(0)))
    if subprocess.run(["ninja", "--quiet", "-j", jobs, "-C", str(BUILD), *programs]).returncode:
        sys.exit("the fuzz targets did not build")
    make_root(BUILD / "root")


def mutant(seeds: list[bytes], dice: random.Random) -> bytes:
    data = bytearray(dice.choice(seeds))
    for _ in range(dice.randint(1, 8)):
        other = dice.choice(seeds)
        at, start = dice.randint(0, len(data)), dice.randint(0, len(other))
        piece = dice.choice([b"", b"\xff", dice.randbytes(1), other[start:][:dice.randrange(40)]])
        data[at:at + dice.choice([len(piece), len(piece), dice.randrange(8)])] = piece
    return bytes(data)


def write_inputs(target: str, mutants: int) -> Path:
    """Past findings, the seeds, and mutants of those. They are the same on every run."""
    folder = BUILD / "inputs" / target
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    seeds = [path.read_bytes() for path in sorted(FINDINGS.glob(f"{target}-*"))]
    seeds += SEEDS[target]()
    dice = random.Random(1)
    for number, data in enumerate(seeds + [mutant(seeds, dice) for _ in range(mutants)]):
        (folder / str(number)).write_bytes(data)
    return folder


def execute(target: str, arguments: list[object], **variables: object) -> bool:
    """Runs a target. Its output goes to a log, whose end is shown if it fails."""
    # Three targets make a share beside their root, and may run at once.
    root = BUILD / (f"{target}-share/root" if target in ("changes", "locks") else "root")
    root.mkdir(parents=True, exist_ok=True)
    variables.update(FUZZ_BUILD=BUILD, FUZZ_ROOT=root, UBSAN_OPTIONS="print_stacktrace=1")
    variables.update(ASAN_OPTIONS="leak_check_at_exit=0")  # world.c checks after each input
    variables.update(LLVM_PROFILE_FILE=BUILD / f"{target}.profraw")
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    # The mask frees the standard streams for the code under test.
    command = [program(target), "-timeout=60", "-close_fd_mask=3", "-detect_leaks=0"]
    command += ["-print_funcs=0", f"-artifact_prefix={BUILD}/{target}-", *arguments]
    log = BUILD / f"{target}.log"
    with open(log, "wb") as output:
        child = subprocess.Popen([*map(str, command)], env=environment, cwd=BUILD / "root",
                                 stdout=output, stderr=output, stdin=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    lines = log.read_text(errors="replace").splitlines()
    if child.returncode:
        print(*[line[:200] for line in lines if not line.startswith("#")][-100:], sep="\n")
        print(f"{target}: FAILED; the whole log is {log}")
    for line in lines:
        if line.startswith("Done") and not child.returncode:
            busy = usage.ru_utime + usage.ru_stime
            print(f"{target}: {line.lower()}, {busy:.0f} of them on a processor", flush=True)
    return child.returncode == 0


def check(target: str, options: argparse.Namespace) -> bool:
    corpus = BUILD / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    sweep = {"FUZZ_SWEEP": BUILD / f"{target}.sweep"}
    findings: list[object] = [*sorted(FINDINGS.glob(f"{target}-*"))]
    if findings and not execute(target, findings, FUZZ_LEAKS=1, **sweep):
        return False
    if options.seconds:
        limit = f"-max_total_time={options.seconds}"
        return execute(target, [limit, corpus, write_inputs(target, 0)])
    if options.leaks:
        return execute(target, ["-runs=0", corpus, write_inputs(target, 0)], FUZZ_LEAKS=1, **sweep)
    # libFuzzer's own mutations follow coverage, which differs a little from host to host.
    return execute(target, ["-runs=0", "-shuffle=0", write_inputs(target, MUTANTS)], **sweep)


def report_reach(targets: list[str], swept: bool) -> None:
    for target in targets:
        for line in line_coverage(program(target), BUILD / f"{target}.profraw", AREAS[target]):
            print(f"{target}: {line}")
    if swept:
        sites = allocation_sites(ALLOCATING)
        failed = [failed_sites(program(target), BUILD / f"{target}.sweep") for target in targets]
        spared = sorted(sites.difference(*failed))
        print(f"allocation failed at {len(sites) - len(spared)} of {len(sites)} sites")
        for site in spared:
            print(f"  but not at {site}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description="Runs the fuzz targets.")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(SEEDS))
    parser.add_argument("--seconds", type=int, default=0, help="default: a short, fixed pass")
    parser.add_argument("--coverage", action="store_true", help="report what was reached")
    parser.add_argument("--leaks", action="store_true", help="replay the corpus, to find leaks")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one TARGET-* input")
    options = parser.parse_args()
    replayed = [options.replay.name.partition("-")[0]] if options.replay else []
    targets = replayed or options.targets or list(SEEDS)
    if not set(targets) <= set(SEEDS):
        parser.error(f"the targets are {', '.join(SEEDS)}")

    build(targets)
    if options.replay:
        sweep = BUILD / "replay.sweep"
        return not execute(targets[0], [options.replay.resolve()], FUZZ_LEAKS=1, FUZZ_SWEEP=sweep)
    with ThreadPoolExecutor(len(targets)) as pool:
        passed = all([*pool.map(lambda target: check(target, options), targets)])
    if passed and options.coverage:
        report_reach(targets, swept=not options.seconds)
    return not passed


if __name__ == "__main__":
    sys.exit(main())
