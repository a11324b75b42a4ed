"""Includes run one way, and each folder explains itself. docs/architecture.md has the reasons."""

import graphlib
import re
from collections import defaultdict

import pytest

from harness.driver import ROOT

# Each part, what it may include of the others, and its own folders from the bottom up. A folder
# may include those before it. "." is the part's own folder.
LAYERS = {
    "arch": ("", "x86_64 ."),
    "base": ("arch", ". host"),
    "abi": ("arch base", "guest secrets stored warden plan net helpers"),
    "vfs": ("arch base abi", "io core data stream events host overlay hidden writeback tree tty "
                             "dev pipe"),
    "netstack-shim": ("base abi vfs", "core dns inet netlink unix ."),
    "loader": ("arch base abi vfs/core", "elf program rewrite stub"),
    "sentry": ("arch base abi vfs netstack-shim loader/program",
               "filter platform mm task time ipc trust exec proc fast writeback sys control "
               "control/boot control/container control/live ."),
    "warden": ("arch base abi", "confine services limits terminal live oversight changes net ."),
    "cmd": ("arch base abi warden",
            ". options homes plan/etc plan/view plan/tools/find plan/tools "
            "plan/process plan live mcp oci cordon sudo"),
    "bench": ("base abi", "common cases ."),

    # A helper has one authority, so it shares no code with another but the libraries here.
    "helpers/confine": ("base", "."),
    "helpers/archive": ("base helpers/confine", "."),
    "helpers/commit": ("base abi helpers/confine", "share guard write repository output run ."),
    "helpers/git": ("base abi helpers/confine", ". repository"),
    "helpers/http": ("base abi helpers/confine helpers/net", "stream secrets exchange ."),
    "helpers/import": ("base abi helpers/confine helpers/archive", "."),
    "helpers/layer": ("base abi helpers/confine helpers/archive helpers/import", "."),
    "helpers/net": ("arch base abi helpers/confine", "proxy ."),
    "helpers/rewrite": ("base abi helpers/confine loader/rewrite", "."),
    "helpers/ssh": ("base abi helpers/confine", "."),
    "helpers/terminal": ("base abi helpers/confine", "."),

    # A port's back ends lie above the portable code that calls them.
    "arch/x86_64/stub": ("arch base abi/guest loader/stub", "."),
    "arch/x86_64/rewrite": ("arch base loader/rewrite", "."),
    "arch/x86_64/proc": ("arch base sentry/task sentry/proc", "."),
}
# These run behind wall 2, where the host's files and processes are out of reach.
KERNEL = "vfs", "netstack-shim", "loader", "sentry"
SOURCES = ".c", ".h", ".S", ".def"


def is_within(folder, top):
    return f"{folder}/".startswith(f"{top}/")


def place(folder):
    """The part that a folder is in, and its height there."""
    part = max((part for part in LAYERS if is_within(folder, part)), key=len)
    return part, LAYERS[part][1].split().index(folder[len(part) + 1:] or ".")


def may_include(folder, target):
    (part, height), (other, its_height) = place(folder), place(target)
    if part == other:
        return its_height <= height
    if part in KERNEL and target == "base/host" or other.startswith("arch/"):
        return False
    return any(is_within(target, top) for top in LAYERS[part][0].split())


def includes():
    """For each folder, the others that it includes, each with a file that does so."""
    found = defaultdict(dict)
    for top in {part.split("/")[0] for part in LAYERS}:
        for path in (ROOT / top).rglob("*"):
            folder = str(path.parent.relative_to(ROOT))
            if path.suffix in SOURCES:
                for target in re.findall(r'#include "([^"]*)/', path.read_text()):
                    found[folder][target] = path.name
                found[folder].pop(folder, None)
    return found


def test_each_folder_includes_only_what_lies_below_it():
    found = includes()
    assert "vfs/core" in found["vfs/overlay"]
    assert [f"{folder}/{name} includes {target}" for folder, targets in found.items()
            for target, name in targets.items() if not may_include(folder, target)] == []


def test_no_folders_form_a_cycle():
    order = list(graphlib.TopologicalSorter(includes()).static_order())
    assert order.index("base") < order.index("vfs/core") < order.index("sentry/sys")


@pytest.mark.parametrize("folder, target", [
    ("vfs/core", "vfs/overlay"), ("vfs/pipe", "sentry/task"), ("warden", "cmd/options"),
    ("warden/net", "helpers/net"), ("helpers/net", "helpers/commit"), ("sentry/sys", "base/host"),
    ("loader/stub", "arch/x86_64/stub"), ("helpers/commit/run", "warden/changes")])
def test_a_wrong_include_would_be_noticed(folder, target):
    assert not may_include(folder, target)


@pytest.mark.parametrize("top", ["sentry", "warden", "vfs", "netstack-shim", "tests"])
def test_a_listing_is_short(top):
    assert len([path for path in (ROOT / top).iterdir() if path.is_file()]) <= 12


def test_each_folder_lists_its_sources():
    for folder in includes():
        path = ROOT / folder
        if any(source.name != "main.c" for source in path.glob("*.c")):
            assert (path / "meson.build").exists(), folder


def lines(*patterns):
    found = [[path for path in ROOT.glob(pattern) if path.is_file()] for pattern in patterns]
    assert all(found)
    return sum(len(path.read_text().splitlines()) for paths in found for path in paths)


def test_the_warden_can_be_read_in_a_sitting():
    assert lines("warden/**/*") < 8000
