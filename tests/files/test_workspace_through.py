"""--workspace DIR:through."""

import json

import pytest

from harness.live import Box, eventually
from harness.trees import make, texts
from test_changes import own_state  # noqa: F401

GIT = "git -c user.name=t -c user.email=t@example.com"


def tree(cordon, name, files):
    make(cordon.scratch / name, files)
    return cordon.own(cordon.scratch / name)


def test_changes_arrive_during_the_run_and_whatever_its_status(cordon):
    top = tree(cordon, "w", {"a": "old\n"})
    run = cordon.start("--workspace=w:through", "sh", "-c", "pwd > a; read _; echo > b; exit 3")
    eventually(lambda: texts(top) == {"a": f"{top}\n"})
    assert (run.communicate("\n"), run.returncode) == (("", ""), 3)
    assert texts(top) == {"a": f"{top}\n", "b": "\n"}


def test_what_is_hidden_or_held_back_stays_so(cordon):
    top = tree(cordon, "w", {".env": "decoy\n"})
    result = cordon.run("--workspace=w:through", "sh", "-c",
                        "cat .env; echo run > .bashrc; echo > a")
    assert result.stdout == "" and "held back" in result.stderr and ".bashrc" in result.stderr
    assert texts(top) == {".env": "decoy\n", "a": "\n"}


def test_a_live_sandbox_lists_and_releases_what_is_held_back(cordon):
    top = tree(cordon, "w", {"a": ""})
    box = Box(cordon, "--workspace=w:through")
    box.sh("echo run > .bashrc; echo > a; sync")
    assert cordon.command("diff", "box").stdout.split()[:2] == ["A", ".bashrc"]
    assert cordon.command("commit", "--release=.bashrc", "box").returncode == 0
    assert texts(top) == {".bashrc": "run\n", "a": "\n"}


@pytest.mark.parametrize("option", ["--commit", "--diff", "--review", "--save-changes=x.tar"])
def test_options_for_changes_at_the_end_are_refused(cordon_once, option):
    result = cordon_once.run("--workspace=.:through", option, "true")
    assert result.returncode == 125 and "DIR:through" in result.stderr


@pytest.mark.parametrize("name, spelled, is_written", [
    ("a:b", "a:b", False), ("a:b", "a:b:through", True),
    ("a:through", "a:through/", False), ("a:through", "a:through:through", True)])
def test_a_name_may_hold_a_colon(cordon, name, spelled, is_written):
    top = tree(cordon, name, {"f": "old\n"})
    assert cordon.output("--workspace", spelled, "sh", "-c", "cat f; echo new > f") == "old\n"
    assert texts(top) == {"f": "new\n" if is_written else "old\n"}


def test_a_policy_names_it_from_its_own_directory(cordon):
    top = tree(cordon, "w", {"policy.json": json.dumps({"workspace": ".:through"})})
    cordon.output("--policy=w/policy.json", "touch", "made")
    assert (top / "made").exists()


def test_a_linked_worktree_takes_its_repository_along(cordon):
    def git(script):
        result = cordon.native("sh", "-ec", script)
        assert result.returncode == 0, result.stderr
        return result.stdout

    git(f"git init -q main; cd main; {GIT} commit -qm first --allow-empty; git worktree add ../w")
    run = cordon.start("--workspace=w:through", "sh", "-ec",
                       f"echo > f; git add f; {GIT} commit -qm second; read _; echo > g; git add g")
    eventually(lambda: git("git -C main log -1 --format=%s w") == "second\n")
    assert (run.communicate("\n"), run.returncode) == (("", ""), 0)
    assert git("git -C w fsck; git -C w status --short") == "A  g\n"


def test_a_mode_that_shuts_the_owner_out_can_be_undone_and_arrives_in_the_end(cordon):
    work = cordon.scratch / "modes"
    work.mkdir()
    cordon.own(work)
    result = cordon.run("--workspace", f"{work}:through", "sh", "-ec", """
        mkdir d e; echo 1 > d/f; echo 2 > g; echo 3 > h; sync; chmod 0 d/f d g; chmod 600 e; sync
        chmod 700 d d/f; echo 4 >> d/f; cat d/f; chmod 200 h; echo 5 >> h; sync; sleep 0.15""")
    assert (result.returncode, result.stdout, result.stderr) == (0, "1\n4\n", "")
    assert [(work / name).stat().st_mode & 0o777 for name in "degh"] == [0o700, 0o600, 0, 0o200]
