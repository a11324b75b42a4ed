"""Whatever is saved or kept can be applied, or run on."""

import os
from pathlib import Path

import pytest

from harness.endings import apply_kept
from harness.trees import describe, texts
from test_changes import own_state, sh, workspace  # noqa: F401

ODDITIES = ["/usr/bin/python3", "-SEc",
            (Path(__file__).parents[1] / "harness/oddities.py").read_text()]
SEEDS = range(int(os.environ.get("SEEDS", 3)))
LIST = "find . ! -type d -printf '%p %y %s %n %l %T@\\0' -o -printf '%p\\0' | sort -z | sha1sum;" \
       "find . -type f -print0 | sort -z | xargs -0 cat | sha1sum"


@pytest.mark.parametrize("seed", SEEDS)
def test_odd_files_come_back_from_a_layer_and_from_what_is_kept(cordon_once, seed):
    cordon = cordon_once
    native, layer = workspace(cordon, {}, "n"), cordon.scratch / "layer.tar"
    assert cordon.native(*ODDITIES, 2 * seed, 60, cwd=native).returncode == 0
    kept, applied = cordon.scratch / "k", cordon.scratch / "a"
    for copy in (kept, applied):
        assert cordon.native("cp", "-a", native, copy).returncode == 0

    assert cordon.native(*ODDITIES, 2 * seed + 1, 120, cwd=native).returncode == 0
    result = cordon.run("--workspace", kept, "--commit", "--save-changes", layer, "sh", "-c",
                        '"$@" && exit 3', "sh", *ODDITIES, 2 * seed + 1, 120, errors="replace")
    assert result.returncode == 3, result.stderr
    result = cordon.command("apply", "--release=**", layer, applied, errors="replace")
    assert (result.returncode, result.stderr) == (0, "")
    apply_kept(cordon, kept, "--release=**")
    assert facts(applied) ^ facts(native) == facts(kept) ^ facts(native) == set()


def facts(root: Path) -> set[tuple[object, ...]]:
    """With each time that was not left to the clock."""
    found: set[tuple[object, ...]] = set()
    for path, (mode, contents, first_name) in describe(root).items():
        info = (root / path).lstat()
        time = info.st_mtime_ns if abs(info.st_mtime - info.st_ctime) > 3600 else None
        found.add((path, mode, hash(contents), first_name, time))
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_odd_files_in_roots_layers_are_there_to_run_on(cordon_once, seed):
    layers: list[str] = []
    for turn in range(2):
        made = cordon_once.output("-u0", *layers, f"--save-changes={turn}.tar", "sh", "-ec",
                                  f'mkdir -p /odd; cd /odd; "$@"; {LIST}', "sh", *ODDITIES,
                                  2 * seed + turn, 80)
        layers.append(f"--layer={turn}.tar")
        assert cordon_once.output("-u0", *layers, "-w/odd", "sh", "-ec", LIST) == made


def test_one_unreadable_file_does_not_cost_the_rest(cordon_unprivileged):
    cordon = cordon_unprivileged
    work = workspace(cordon, {"shut": "only copy"})
    (work / "shut").chmod(0)
    result = sh(cordon, work, "mv shut moved; printf new > file", "--save-changes=l.tar")
    assert result.returncode == 125 and "not saved: moved" in result.stderr
    assert cordon.command("apply", "l.tar", work).returncode == 0
    (work / "shut").chmod(0o600)
    assert texts(work) == {"shut": "only copy", "file": "new"}
