"""A guest and the user work on one repository at once, and the run ends in any way.

Each edit adds a line with a token of its own. No token may be lost unless someone who has read it
removes it, no commit may become unreachable, and git must tell the truth afterwards.
"""

import os
import random
import re
from pathlib import Path

import pytest

from harness.endings import Run, endings, kept_for
from test_changes import own_state, workspace  # noqa: F401

GIT = "git -c user.name=A -c user.email=a@example.org -c gc.autoDetach=false"
STEPS = 24
ENDINGS = [ending for ending in endings() if ending.name != "cpu-time"]  # which git could use up


def tokens(text):
    return set(re.findall(r"<(?:guest|user)-\d+>", text))


class Side:
    """One of the two. `sh` runs a script there and returns its output."""

    def __init__(self, name, sh, rng, removed):
        self.name, self.sh, self.rng, self.removed = name, sh, rng, removed
        self.written, self.commits = set(), set()
        self.logged = {}
        self.count = 0

    def token(self):
        self.count += 1
        token = f"<{self.name}-{self.count}>"
        self.written.add(token)
        return token

    def some_file(self):
        return self.rng.choice(self.sh("find . -name '*.txt' | sort").split())

    def insert(self):
        path, script = self.some_file(), f"sed '{self.rng.randint(1, 40)}i {self.token()}'"
        self.sh(self.rng.choice([f"{script} -i {path}",
                                 f'text=$({script} {path}); printf "%s\\n" "$text" > {path}']))

    def append(self):
        self.sh(f"echo '{self.token()}' >> {self.some_file()}")

    def create(self):
        path = f"{self.rng.choice('abc')}/{self.rng.choice([self.name, 'either'])}.txt"
        self.sh(f"mkdir -p {path[0]}; test -e {path} || seq 40 > {path};"
                f"echo '{self.token()}' >> {path}")

    def move(self):
        self.count += 1
        path, new = self.some_file(), f"{self.name}{self.count}"
        whole = path.count("/") > 1 and self.rng.random() < 0.5
        self.sh(f"mv {Path(path).parent} {new}" if whole else f"mv {path} {new}.txt")

    def remove(self):
        path = self.some_file()
        self.removed |= tokens(self.sh(f"cat {path}; rm {path}"))

    def log(self):
        """git ignores this file, so the guest never reads it."""
        token = self.token()
        self.removed |= {self.logged.get("last")}
        self.logged["last"] = token if self.name == "guest" else None
        self.sh(f"echo '{token}' {'>' if self.name == 'guest' else '>>'} x.log")

    def commit(self):
        self.count += 1
        self.commits.add(self.sh(f"git add -A; {GIT} commit -q --allow-empty -m {self.name}"
                                 f"{self.count}; git rev-parse HEAD").strip())

    def git(self):
        self.count += 1
        self.sh(GIT + " " + self.rng.choice([
            "status -s", "status -s", "add -A", f"add {self.some_file()}", "gc -q --prune=now",
            "pack-refs --all", f"branch {self.name}{self.count}", f"tag v{self.name}{self.count}",
            f"checkout -q -b {self.name}{self.count}"]))

    def step(self, weights):
        actions = [self.insert, self.append, self.create, self.move, self.remove, self.log,
                   self.commit, self.git]
        self.rng.choices(actions, weights)[0]()


class Host:
    def __init__(self, cordon, work):
        self.cordon, self.work = cordon, work

    def sh(self, script):
        result = self.cordon.native("sh", "-ec", script, cwd=self.work, errors="replace")
        assert result.returncode == 0, (script, result.stderr)
        return result.stdout

    def in_files(self):
        return tokens(self.sh("grep -rah --exclude-dir=.git '<' . || true"))

    def kept(self):
        paths = [Path(words[1]) for words in kept_for(self.cordon, self.work)]
        return tokens("".join(path.read_text(errors="replace") for path in paths))

    def apply(self, *options):
        for words in reversed(kept_for(self.cordon, self.work)):
            assert self.cordon.command(*words, *options).returncode in (0, 125)

    def check_repository(self, commits):
        self.sh("git fsck --full --no-dangling")
        assert commits <= set(self.sh("git rev-list --all").split())
        assert not self.sh("find . -name '*.lock' -o -name '.cordon-*'")

        # An index with no times in it cannot be misled by them.
        fresh = ("git ls-files -s > ../entries; rm -f ../index; export GIT_INDEX_FILE=../index;"
                 "git update-index --index-info < ../entries;")
        assert self.sh("git status -s") == self.sh(fresh + "git status -s")

    def check_nothing_is_reverted(self, removed):
        """What is committed is staged, and what is staged is in the files."""
        committed = tokens(self.sh("git grep -h '<' HEAD || true"))
        staged = tokens(self.sh("git grep -h --cached '<' || true"))
        assert committed - removed <= staged and staged - removed <= self.in_files()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 12))))
def test_every_byte_of_either_side_is_on_the_host_or_kept(cordon_once, seed):
    rng, removed = random.Random(seed), set()
    lines = "".join(f"{number}\n" for number in range(40))
    files = {f"{folder}{number}.txt": lines for folder in ("", "a/", "b/") for number in range(4)}
    host = Host(cordon_once, workspace(cordon_once, {**files, ".gitignore": "*.log\n"}))
    host.sh(f"git init -q; git add -A; {GIT} commit -qm first")

    ending = ENDINGS[0] if seed % 3 == 0 else rng.choice(ENDINGS)
    run = Run(cordon_once, ending, "--workspace", host.work, "--commit")
    guest, user = Side("guest", run.sh, rng, removed), Side("user", host.sh, rng, removed)
    users_share = rng.choice([0.1, 0.3, 0.5])
    for _ in range(STEPS):
        if rng.random() < users_share:
            user.step([6, 1, 1, 0.5, 0.3, 1, 1, 4])
        else:
            guest.step([6, 1, 2, 1, 0.5, 1, 3, 3])
    run.end()

    assert user.written - removed <= host.in_files(), run.said()
    assert guest.written - removed <= host.in_files() | host.kept(), run.said()
    host.check_repository(user.commits)

    host.apply()
    assert user.written - removed <= host.in_files(), run.said()
    assert guest.written - removed <= host.in_files() | host.kept(), run.said()
    host.check_repository(user.commits | guest.commits)
    host.check_nothing_is_reverted(removed)

    host.apply("--force")
    assert guest.written - removed <= host.in_files(), run.said()
    assert user.written - removed <= host.in_files() | host.kept(), run.said()
    host.check_repository(user.commits | guest.commits)
