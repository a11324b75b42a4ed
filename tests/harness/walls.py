"""What the containment tests share: a sandbox's host processes, decoys, and altered builds."""

import contextlib
import copy
import os
import re
import shutil
import stat
from pathlib import Path

SECRET = "decoy-7c1f0e-secret"


def read_proc(path):
    """Empty if the process has gone."""
    try:
        return Path(path).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in read_proc(path).split()]


def is_commit_helper(pid: int) -> bool:
    return read_proc(f"/proc/{pid}/cmdline").startswith("cordon-commit\0")


def sentry_of(warden):
    (sentry,) = [pid for pid in children(warden) if children(pid) and not is_commit_helper(pid)]
    return sentry


def guests_of(warden, program):
    """The host processes that have this program mapped, oldest first."""
    inode = str(program.stat().st_ino)
    guests = children(sentry_of(warden))
    return [pid for pid in guests if inode in read_proc(f"/proc/{pid}/maps").split()]


def host_threads(warden):
    """Every thread below the sentry, the zygote and the templates included."""
    statuses = [read_proc(f"/proc/{pid}/status") for pid in children(sentry_of(warden))]
    return sum(int(count) for count in re.findall(r"^Threads:\s*(\d+)", "".join(statuses), re.M))


def footprint(pid):
    """KiB in its heap and its memfds, and a count of its descriptors."""
    heap = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    links, memfds = [*Path(f"/proc/{pid}/fd").iterdir()], {}
    for link in links:
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(link).startswith("/memfd:"):
                memfds[link.stat().st_ino] = link.stat().st_blocks // 2
    return int(heap) + sum(memfds.values()), len(links)


def snapshot(tree):
    """All that could be changed about the files in a tree, except when they were last read."""
    found = {}
    for path in [tree, *tree.rglob("*")]:
        info = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(info.st_mode) else None
        found[path] = (info.st_ino, info.st_mode, info.st_nlink, info.st_ctime_ns, content)
    return found


def with_programs(cordon, /, **replacements):
    """The same user's cordon, from a private folder in which some programs are other files."""
    folder = cordon.scratch / "altered"
    folder.mkdir()
    for original in cordon.stage.directory.glob("cordon*"):
        if original.is_file():
            source = replacements.get(original.name.replace("-", "_"), original)
            try:
                os.link(source, folder / original.name)
            except OSError:
                shutil.copy(source, folder / original.name)
    altered = copy.copy(cordon)
    altered.stage = copy.copy(cordon.stage)
    altered.stage.cordon = folder / "cordon"
    return altered
