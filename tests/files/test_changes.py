"""--diff, --commit, :rw, --save-changes and cordon apply, as a user meets them."""

import itertools
import os
import re
import shlex
import shutil
import string
import tarfile
import time
from pathlib import Path

import pytest

from harness.trees import Link, describe, make, texts
from harness.walls import with_programs

SHUFFLE = Path(__file__).parents[1] / "harness/shuffle.py"
GIT = "git -c user.name=A -c user.email=a@example.org -c init.defaultBranch=main"
CLOCK_REALTIME_COARSE = 5


def workspace(cordon, files, name="work"):
    return cordon.own(make(cordon.scratch / name, files))


def sh(cordon, work, script, *options, **settings):
    return cordon.run("--workspace", work, *options, "sh", "-ec", script, **settings)


def commit(cordon, work, script, *options):
    result = sh(cordon, work, script, "--commit", *options)
    assert result.returncode == 0, result.stderr
    return result.stderr


def kept_sets(cordon):
    return sorted((cordon.scratch / "state").glob("cordon/*"))


@pytest.fixture(autouse=True)
def own_state(request):
    for name in ("cordon", "cordon_as_each_user", "cordon_once"):
        if name in request.fixturenames:
            cordon = request.getfixturevalue(name)
            cordon.env["XDG_STATE_HOME"] = str(cordon.scratch / "state")


def advice(stderr):
    """The arguments of the `cordon apply` that a message gives."""
    return shlex.split(re.search(r"cordon (apply .*)", stderr)[1])


def kept_paths(cordon, stderr):
    """The paths in the set that a message says was kept."""
    return [line[2:] for line in cordon.command("diff", *advice(stderr)[1:3]).stdout.splitlines()]


def pause(cordon, work, before, after, *options):
    """Runs `before`. Returns a function that runs `after`, and gives the status and stderr."""
    guest = cordon.start("--workspace", work, *options, "sh", "-ec",
                         f"{before}; echo ready; read go; {after}")
    assert guest.stdout.readline() == "ready\n"
    # Files are dated by a coarse clock. Until it ticks, an edit seems older than the sandbox.
    ready = time.time_ns()
    while time.clock_gettime_ns(CLOCK_REALTIME_COARSE) <= ready:
        time.sleep(0.001)

    def resume():
        stderr = guest.communicate("\n")[1]
        return guest.returncode, stderr
    return resume


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
def test_random_operations_arrive_as_linux_would_have_left_them(cordon, seed):
    seed = 1000 * seed + 100 * cordon.unprivileged + 10 * cordon.fast_paths
    python = ["/usr/bin/python3", "-SE", "-c", SHUFFLE.read_text()]
    native, layer = workspace(cordon, {}, "native"), cordon.scratch / "layer.tar"
    assert cordon.native(*python, seed, 600, cwd=native).returncode == 0
    committed, applied, through = (cordon.scratch / name for name in "cat")
    for copy in (committed, applied, through):
        assert cordon.native("cp", "-a", native, copy).returncode == 0
    before = describe(native)

    expected = cordon.native(*python, seed + 1, 600, cwd=native).stdout
    assert expected == cordon.output("--workspace", committed, "--commit", "--save-changes", layer,
                                     *python, seed + 1, 600)
    assert describe(committed) == describe(native) != before
    result = cordon.command("apply", layer, applied)
    assert (result.returncode, result.stderr) == (0, "")
    assert describe(applied) == describe(native)

    assert expected == cordon.output("-v", f"{through}:/v:through", "-w", "/v",
                                     *python, seed + 1, 600, "--sync")
    assert describe(through) == describe(native)
    assert not kept_sets(cordon)


def test_directories_with_short_names_can_trade_places(cordon_once):
    names = string.ascii_lowercase
    work = workspace(cordon_once, {f"d/{name}": None for name in names})
    before = [(work / "d" / name).stat().st_ino for name in names]
    commit(cordon_once, work, "cd d; " + ";".join(
        f"mv {a} spare; mv {b} {a}; mv spare {b}" for a, b in zip(names[::2], names[1::2])))
    after = [(work / "d" / name).stat().st_ino for name in names]
    assert (after[::2], after[1::2]) == (before[1::2], before[::2])


BEFORE = {"edit": "old", "gone": "old", "tree/deep/leaf": "old", "to-dir": "old",
          "to-file/x": "old", "mode": "old", "link": Link("edit"), "shut/x": "old"}
SCRIPT = ("echo new > edit; rm gone; mv tree moved; rm to-dir; mkdir to-dir; echo new > to-dir/x;"
          "rm -r to-file; echo new > to-file; chmod 700 mode; ln -sf mode link; ln edit twin;"
          "chmod 555 shut")


@pytest.mark.parametrize("sign", [1, -1], ids=["killed", "out of space"])
def test_a_commit_that_is_cut_short_at_any_step_loses_nothing(cordon_once, sign):
    cordon = cordon_once
    native = workspace(cordon, BEFORE, "native")
    old = describe(native)
    cordon.native("sh", "-ec", SCRIPT, cwd=native)
    new = describe(native)
    cordon = with_programs(
        cordon, cordon_commit=cordon.stage.program("tests/security/interrupted-commit"))

    for step in itertools.count(3):  # the first two save the changes
        work = workspace(cordon, BEFORE, f"work{step}")
        result = sh(cordon, work, SCRIPT, "--commit",
                    env={"GIT_TEST_STEP": str(sign * step)})
        if result.returncode == 0 and (sign > 0 or step > 40):
            break
        for path, (mode, contents, _) in describe(work).items():
            versions = [tree[path][:2] for tree in (old, new) if path in tree]
            assert (mode, contents) in versions or mode[0] == "d" or path.startswith(".cordon-")
        assert {"tree/deep/leaf", "moved/deep/leaf"} & set(texts(work))
        if result.returncode:
            assert result.returncode == 125, result.stderr
            (kept,) = kept_sets(cordon)
            if step == 9:
                told = sh(cordon, work, "", "--diff").stderr if sign > 0 else result.stderr
                assert advice(told) == advice(result.stderr) == ["apply", str(kept), str(work)]
            result = cordon.command("apply", kept, work)
        assert result.returncode == 0, (step, result.stderr)
        assert texts(work) == texts(native) and not kept_sets(cordon), step
        assert sign < 0 or describe(work) == new, step
    assert step > 25 and describe(work) == new


def test_diff_lists_each_change_and_touches_nothing(cordon):
    work = workspace(cordon, BEFORE)
    before = describe(work)
    result = sh(cordon, work, SCRIPT + "; cat shut/x; touch tmp 'a\nD b'; rm tmp", "--diff", "-q")
    assert result.stderr.splitlines() == [
        'A "a\\012D b"', "C edit", "D gone", "C link", "C mode", "A moved", "A moved/deep",
        "A moved/deep/leaf", "C shut", "C to-dir", "A to-dir/x", "C to-file", "D to-file/x",
        "D tree", "D tree/deep", "D tree/deep/leaf", "A twin"]
    assert describe(work) == before


def test_changes_that_are_thrown_away_are_mentioned(cordon_once):
    work = workspace(cordon_once, {"file": "old"})
    for script, options, hint in [
            ("cat file; touch tmp; rm tmp", [], None), ("rm file", ["-q"], None),
            ("rm file", [], "--commit would"),
            ("rm file; sleep 9", ["--timeout=0.3"], "--commit would"),
            ("rm /v/file", ["-v", f"{work}:/v:cow"], ":rw would")]:
        stderr = sh(cordon_once, work, script, *options).stderr
        assert re.search(f"threw away the changes to {work}.*{hint}" if hint else r"\A\Z", stderr)
        assert texts(work) == {"file": "old"}


def test_rw_volumes_are_written_back_however_the_run_ends(cordon_as_each_user):
    cordon = cordon_as_each_user
    work = workspace(cordon, {"dir/file": "old", "single": "old"})
    result = cordon.run("-v", f"{work}/dir:/d:rw", "-v", f"{work}/single:/s:rw", "--timeout=0.5",
                        "sh", "-c", "printf new >> /d/file; printf new > /s; sleep 9")
    assert result.returncode == 124, result.stderr
    assert texts(work) == {"dir/file": "oldnew", "single": "new"}


def test_what_the_host_changed_meanwhile_is_a_conflict(cordon_as_each_user):
    cordon = cordon_as_each_user
    names = ["edited", "replaced", "removed", "deleted", "agreed", "calm", "dir/old"]
    work = workspace(cordon, dict.fromkeys(names, "old"))
    resume = pause(cordon, work, "cat edited replaced > /dev/null; printf guest | tee removed made"
                   " agreed calm > /dev/null; rm -r deleted dir",
                   "sh -c 'printf guest | tee edited replaced'", "--commit")
    (work / "replaced").unlink()
    (work / "removed").unlink()
    host = dict.fromkeys(["edited", "replaced", "deleted", "made", "dir/new"], "host")
    make(work, {**host, "agreed": "guest"})
    cordon.own(work / "replaced")
    status, stderr = resume()

    assert status == 125
    assert re.findall(r"committed: (\S+): conflict", stderr) == [
        "deleted", "edited", "made", "removed", "replaced"]
    assert texts(work) == {**host, "agreed": "guest", "calm": "guest"}
    assert "+guest" in cordon.command("diff", "--patch", *advice(stderr)[1:]).stdout


def test_a_moved_file_stays_until_its_new_name_is_written(cordon_once):
    work = workspace(cordon_once, {"a": "A", "b": "B"})
    resume = pause(cordon_once, work, "mv b c; mv a b", "true", "--commit")
    make(work, {"c": "host"})
    status, stderr = resume()
    assert status == 125 and texts(work) == {"a": "A", "b": "B", "c": "host"}
    (work / "c").unlink()
    assert cordon_once.command(*advice(stderr)).returncode == 0
    assert texts(work) == {"b": "A", "c": "B"}


def test_read_only_directories_sparse_files_and_odd_names(cordon_as_each_user):
    cordon = cordon_as_each_user
    script = ("chmod u+w shut; rm shut/x; echo > shut/y; chmod u-w shut; mkdir -p new/in;"
              "chmod 500 new; echo > \"$(printf 'caf\\351\\n\\303\\251')\"; touch -d @1000.5 -- -t;"
              "truncate -s 8G hole tail; echo end >> tail")
    work, copy = (workspace(cordon, {"shut/x": ""}, name) for name in ("work", "copy"))
    for root in (work, copy):
        (root / "shut").chmod(0o555)
    commit(cordon, work, script, "--save-changes", "layer.tar")
    assert cordon.command("apply", "layer.tar", copy).returncode == 0
    for root in (work, copy):
        assert (root / "hole").stat().st_size == (root / "tail").stat().st_size - 4 == 8 << 30
        assert (root / "tail").stat().st_blocks < 100 and (root / "-t").stat().st_mtime == 1000.5
        with open(root / "tail", "rb") as tail:
            assert os.pread(tail.fileno(), 9, (8 << 30) - 1) == b"\0end\n"
        cordon.native("rm", "hole", "tail", cwd=root)
    tree = describe(work)
    assert tree == describe(copy)
    assert set(tree) == {"shut", "shut/y", "new", "new/in", "caf\udce9\n\xe9", "-t"}
    assert (tree["shut"][0], tree["new"][0]) == ("dr-xr-xr-x", "dr-x------")


def test_saved_changes_are_an_oci_layer_that_knows_what_it_was_made_from(cordon_once):
    cordon = cordon_once
    work = workspace(cordon, {"edit": "old", "tree/leaf": "old", "gone": "old"})
    assert not sh(cordon, work, "printf new > edit; rm -r tree gone", "--save-changes=l.tar").stderr
    with tarfile.open(cordon.scratch / "l.tar") as layer:
        assert layer.getnames() == [".wh..wh.cordon", "edit", ".wh.gone", ".wh.tree"]
    make(work, {"tree/leaf": "host"})
    result = cordon.command("apply", "l.tar", work)
    assert result.returncode == 125 and "tree/leaf: conflict" in result.stderr
    assert texts(work) == {"edit": "new", "tree/leaf": "host"}

    whole = (cordon.scratch / "l.tar").read_bytes()
    for damaged in (whole[:1024], whole[:700], b"no archive at all" * 99, b"cordon changes\n\x09"):
        (cordon.scratch / "bad").write_bytes(damaged)
        result = cordon.command("apply", "bad", work)
        assert result.returncode == 125 and re.search("truncated|later release", result.stderr)
    assert "No such file" in sh(cordon, work, "", "--save-changes", "nowhere/l.tar").stderr


def test_with_no_workspace_the_roots_changes_make_a_layer_to_run_on(cordon_once):
    script = "echo hi > /usr/bin/hello; rm /usr/bin/yes; echo mine > /etc/hostname2"
    result = cordon_once.run("-u0", "--diff", "--save-changes=l.tar", "sh", "-ec", script)
    assert result.stderr == "A /etc/hostname2\nA /usr/bin/hello\nD /usr/bin/yes\n"
    assert cordon_once.output("--layer=l.tar", "sh", "-c",
                              "cat /usr/bin/hello; command -v yes || echo gone") == "hi\ngone\n"
    assert "needs --workspace" in cordon_once.run("--commit", "true").stderr


def test_apply_drops_a_roots_set_id_bits_and_fifos(cordon_once):
    script = "mkdir /new; cd /new; echo >tool; chmod 6755 tool; chmod 2755 .; mkfifo a; ln a b"
    cordon_once.output("-u0", "--save-changes=l.tar", "sh", "-ec", script)
    work = workspace(cordon_once, {})
    assert cordon_once.command("apply", "l.tar", work).returncode == 0
    assert {path: facts[0] for path, facts in describe(work).items() if "new" in path} == {
        "new": "drwxr-xr-x", "new/tool": "-rwxr-xr-x"}


def test_a_git_commit_in_a_linked_worktree_reaches_the_repository(cordon_once):
    cordon = cordon_once
    main, tree = workspace(cordon, {"file": "old"}, "main"), cordon.scratch / "tree"
    setup = f"{GIT} init -q; git add .; {GIT} commit -qm one; git worktree add -q {tree}"
    assert cordon.native("sh", "-ec", setup, cwd=main).returncode == 0
    stderr = commit(cordon, tree, f"echo new > file; {GIT} commit -qam two; test ! -e {main}/file;"
                    f"git config core.pager evil; git worktree add -q inner")
    assert f"{main}/.git/config: held back" in stderr
    look = "git log --format=%s tree; git fsck; git config -l"
    shown = cordon.native("sh", "-ec", look, cwd=main)
    assert shown.stdout.startswith("two\none\n") and "evil" not in shown.stdout

    assert not commit(cordon, main, "git worktree add -q own")
    assert cordon.native("git", "branch", "--show-current", cwd=main / "own").stdout == "own\n"

    # A directory cannot have itself given a repository just by naming one.
    claimant = workspace(cordon, {}, "claimant")
    shutil.copy(tree / ".git", claimant)
    assert sh(cordon, claimant, f"test ! -e {main}").returncode == 0


def test_a_moved_file_that_cannot_be_read_is_renamed_but_never_lost_to_a_layer(cordon_unprivileged):
    cordon = cordon_unprivileged
    work = workspace(cordon, {"shut": "only copy"})
    (work / "shut").chmod(0)
    result = sh(cordon, work, "mv shut moved; touch new", "--save-changes=l.tar")
    assert result.returncode == 125 and "moved" in result.stderr
    assert cordon.command("apply", "l.tar", work).returncode == 0
    assert sorted(os.listdir(work)) == ["new", "shut"]
    commit(cordon, work, "mv shut moved")
    assert sorted(os.listdir(work)) == ["moved", "new"]
