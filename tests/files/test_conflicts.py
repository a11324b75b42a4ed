"""The user's edits are never overwritten: conflicts, merges, --force, moves and attributes."""

import os
import re
import shlex
import stat
import subprocess
import time
from pathlib import Path

import pytest

from harness.trees import Link, describe, make, texts
from harness.walls import with_programs
from test_changes import advice, commit, kept_sets, own_state, pause, sh, workspace  # noqa: F401
from test_changes_live import box, succeed  # noqa: F401

LINES = "".join(f"line {number}\n" for number in range(1, 21))
FIRST = "sed -i 's/^line 1$/guest/' f"
RELEASED = Path(__file__).parent / "released"


def on_host(cordon, work, script):
    result = cordon.native("sh", "-ec", script, cwd=work)
    assert result.returncode == 0, result.stderr


def python(code):
    return f"/usr/bin/python3 -SEc {shlex.quote('import os; ' + code)}"


# What the guest does between the user's edit and its own write, none of which is to read the file.
GLANCES = {
    "stat": "stat f; ls -l; find . -type f -size +0",
    "open": "exec 3< f; exec 4<> f; exec 5>> f",
    "neighbours": "cat ./*.c; grep -r --include='*.c' x .",
    "seek": python("f = os.open('f', 0); os.lseek(f, 0, 2); os.read(f, 9)"),
    "append": "echo more >> f",
}


@pytest.mark.parametrize("glance", GLANCES)
@pytest.mark.parametrize("edit", ["printf user >> f", "printf user > t; mv t f"])
def test_only_a_real_read_counts_as_having_seen_a_file(cordon, glance, edit):
    work = workspace(cordon, {"f": "old\n", **{f"{n}.c": "x" for n in range(9)}})
    resume = pause(cordon, work, "cat f > /tmp/copy",
                   f"({GLANCES[glance]}) > /dev/null; printf guest > f", "--commit")
    on_host(cordon, work, edit)
    status, stderr = resume()
    assert status == 125 and "f: conflict" in stderr and "user" in texts(work)["f"]


@pytest.mark.parametrize("write", [
    "cat f > /dev/null; printf guest > f", "sed -i 's/.*/guest/' f",
    python("f = open('f', 'r+'); f.read(); f.seek(0); f.write('guest'); f.truncate()"),
    python("import mmap; f = os.open('f', 2); mmap.mmap(f, 0)[:5] = b'guest'; os.ftruncate(f, 5)")])
def test_what_the_guest_has_read_is_its_to_change(cordon, write):
    work = workspace(cordon, {"f": "old"})
    resume = pause(cordon, work, "cat f > /dev/null", write, "--commit")
    on_host(cordon, work, "printf ' and the user' >> f")
    assert resume() == (0, "") and texts(work) == {"f": "guest"}


@pytest.mark.parametrize("before", ["true", "ls d/in > /dev/null", "cat d/in/f > /dev/null"])
def test_old_files_in_a_directory_that_the_host_moves_in_are_new(cordon_once, before):
    work = workspace(cordon_once, {"d/in/f": "old", "e/in/f": "user"})
    time.sleep(0.02)  # the host's times are this coarse
    resume = pause(cordon_once, work, before, "sh -c 'printf guest > d/in/f'", "--commit")
    on_host(cordon_once, work, "mv d old; mv e d")
    assert resume()[0] == 125 and texts(work)["d/in/f"] == "user"


def test_a_link_that_the_host_has_changed_is_a_conflict_unless_it_was_read(cordon_once):
    work = workspace(cordon_once, {"read": Link("a"), "unread": Link("a")})
    resume = pause(cordon_once, work, "true", "readlink read; rm read unread", "--commit")
    on_host(cordon_once, work, "ln -sf b read; ln -sf b unread")
    assert resume()[0] == 125 and os.listdir(work) == ["unread"]


@pytest.mark.parametrize("guest, left", [("printf guest > f", {"f": "guest"}), ("rm f", {})])
@pytest.mark.parametrize("host", ["touch f", "cp f t; mv t f", "chmod 600 f"])
def test_a_file_with_the_same_bytes_is_no_conflict(cordon_once, guest, left, host):
    work = workspace(cordon_once, {"f": "text\0and not"})
    resume = pause(cordon_once, work, guest, "true", "--commit")
    on_host(cordon_once, work, host)
    assert resume() == (0, "") and texts(work) == left


def test_an_edit_that_keeps_the_size_and_the_time_is_noticed(cordon_once):
    work = workspace(cordon_once, {"f": "old!"})
    os.link(work / "f", cordon_once.scratch / "other")  # so that its ctime says nothing
    resume = pause(cordon_once, work, "cat f > /dev/null; rm f", "true", "--commit")
    on_host(cordon_once, work, "touch -r f ../t; printf user 1<> f; touch -r ../t f")
    assert resume()[0] == 125 and texts(work) == {"f": "user"}


@pytest.mark.parametrize("before, after", [
    (FIRST, "true"), ("sed 's/^line 1$/guest/' f > /tmp/f", "cat /tmp/f > f"),
    ("sed 's/^line 1$/guest/' f > /tmp/f; rm f; cp /tmp/f f", "true")])
@pytest.mark.parametrize("host", ["sed -i s/20/user/ f", "sed s/20/user/ f > ../t; cat ../t > f"])
def test_edits_in_different_places_are_merged(cordon, before, after, host):
    work = workspace(cordon, {"f": LINES})
    resume = pause(cordon, work, before, after, "--commit")
    on_host(cordon, work, host)
    assert resume() == (0, "cordon: merged with the host's edits: f\n")
    assert texts(work) == {"f": LINES.replace("line 1\n", "guest\n").replace("20", "user")}


def test_saved_and_kept_changes_are_merged_when_they_are_applied(cordon_once):
    cordon, crlf = cordon_once, "\ufeff" + LINES.replace("\n", "\r\n")
    work, copy = (workspace(cordon, {"f": crlf}, name) for name in ("work", "copy"))
    kept = advice(sh(cordon, work, "sed -i s/10/guest/ f; false", "--commit").stderr)
    sh(cordon, work, "sed -i s/10/guest/ f", "--save-changes=l.tar")
    for root, command in (work, kept), (copy, ["apply", "l.tar", copy]):
        on_host(cordon, root, "sed -i s/20/user/ f")
        assert "merged" in cordon.command(*command).stderr
        assert texts(root) == {"f": crlf.replace("10", "guest").replace("20", "user")}


def test_after_a_merge_a_stale_copy_in_the_sandbox_does_not_undo_it(cordon, box):  # noqa: F811
    work = workspace(cordon, {"f": LINES})
    run = box(work)
    run("sh", "-c", f"{FIRST}; cp f /tmp/f")
    on_host(cordon, work, "sed -i s/20/user/ f")
    succeed(cordon, "commit", "box")
    run("sh", "-c", "sed s/10/again/ /tmp/f > f")
    succeed(cordon, "commit", "box")
    assert re.findall("guest|again|user", run("cat", "f")) == ["guest", "again", "user"]


def test_force_lets_the_guest_win_and_keeps_what_it_replaces(cordon_as_each_user):
    cordon = cordon_as_each_user
    names = ["both", "removed", "deleted", "now-dir", "was-dir/f"]
    work = workspace(cordon, {**dict.fromkeys(names, "old\n"), "f": LINES})
    resume = pause(cordon, work, "echo guest | tee both removed now-dir was-dir/f made > /dev/null;"
                   f"rm deleted; {FIRST}", "true", "--commit")
    on_host(cordon, work, "rm -r removed now-dir was-dir; mkdir -p now-dir/in; sed -i s/20/user/ f;"
            "echo user | tee both deleted now-dir/in/f was-dir made")
    users = texts(work)
    status, stderr = resume()
    users["f"] = users["f"].replace("line 1\n", "guest\n")
    assert status == 125 and texts(work) == users

    result = cordon.command(*advice(stderr), "--force")
    assert result.returncode == 0, result.stderr
    assert texts(work) == {"f": users["f"], **dict.fromkeys(
        ["both", "removed", "now-dir", "was-dir/f", "made"], "guest\n")}
    assert cordon.command(*advice(result.stderr), "--force").returncode == 0
    assert texts(work) == {**users, "removed": "guest\n"}


def test_force_removes_no_hidden_file(cordon_once):
    work = workspace(cordon_once, {"d": "old"})
    resume = pause(cordon_once, work, "printf guest > d", "true", "--commit")
    on_host(cordon_once, work, "rm d; mkdir d; printf secret > d/.env")
    assert cordon_once.command(*advice(resume()[1]), "--force").returncode == 125
    assert texts(work) == {"d/.env": "secret"}


def identity(path):
    info = path.lstat()
    labels = {name: os.getxattr(path, name, follow_symlinks=False)
              for name in os.listxattr(path, follow_symlinks=False)}
    return info.st_ino, info.st_mode, info.st_uid, info.st_gid, labels


MOVES = {
    "file": ("mv d/f g", {"d/f": "g"}),
    "tree": ("mv d e", {"d": "e", "d/f": "e/f", "d/in": "e/in", "d/link": "e/link"}),
    "swap": ("mv d t; mv o d; mv t o", {"d": "o", "o": "d", "d/f": "o/f", "o/f": "d/f"}),
    "over": ("rm -r o; mv d o", {"d": "o", "d/f": "o/f"}),
    "under itself": ("mv d t; mkdir d; mv t d/d", {"d": "d/d", "d/f": "d/d/f"}),
    "rotate": ("mv d/f d/f.1; echo new > d/f", {"d/f": "d/f.1"}),
    "busy": ("mv d e; rm e/link; mv e/f f; mv o/f e/f; echo new > e/in/x",
             {"d": "e", "d/in": "e/in", "d/f": "f", "o/f": "e/f"}),
    "left behind": ("mv d e; mkdir d; mv e/f d", {"d/f": "d/f", "d/in": "e/in"}),
}


@pytest.mark.parametrize("how", ["commit", "layer", "through"])
@pytest.mark.parametrize("move", MOVES)
def test_a_move_is_a_rename(cordon_once, how, move):
    cordon, (script, names) = cordon_once, MOVES[move]
    files = {"d/f": "one", "d/in/x": "two", "d/link": Link("f"), "o/f": "three"}
    native, work = workspace(cordon, files, "native"), workspace(cordon, files)
    for root in native, work:
        on_host(cordon, root, "chmod 2775 d d/in; setfacl -m u:7:r d/f; setfacl -dm u:7:r d/in;"
                "setfattr -n user.k -v v d d/f; [ $(id -u) != 0 ] || chown -hR 12:34 d")
    before = {new: identity(work / old) for old, new in names.items()}
    on_host(cordon, native, script)
    if how == "through":
        cordon.output("-v", f"{work}:/v:through", "-w/v", "sh", "-ec", script)
    elif how == "commit":
        assert commit(cordon, work, script) == ""
    else:
        sh(cordon, work, script, "--save-changes=l.tar")
        assert cordon.command("apply", "l.tar", work).stderr == ""
    assert {new: identity(work / new) for new in before} == before
    assert describe(work) == describe(native)


def test_a_move_copies_no_bytes(cordon_once):
    work = workspace(cordon_once, {"d/big": "x" * (20 << 20)})
    result = sh(cordon_once, work, "mv d e; chmod +x e/big; false", "--commit")
    assert kept_sets(cordon_once)[0].stat().st_size < 4096
    assert cordon_once.command(*advice(result.stderr)).returncode == 0
    assert os.listdir(work) == ["e"] and os.access(work / "e/big", os.X_OK)


def test_a_moved_directory_leaves_behind_what_the_guest_could_not_see(cordon_once):
    work = workspace(cordon_once, {"d/f": "one", "d/.env": "secret"})
    resume = pause(cordon_once, work, "mv d e", "true", "--commit")
    make(work, {"d/new": "user"})
    assert "d: it still holds files" in resume()[1]
    assert texts(work) == {"e/f": "one", "d/.env": "secret", "d/new": "user"}


def test_a_file_that_is_moved_and_edited_keeps_its_labels(cordon_once):
    work = workspace(cordon_once, {"f": "old"})
    os.setxattr(work / "f", "user.k", b"v")
    commit(cordon_once, work, "mv f g; printf new > g")
    assert texts(work) == {"g": "new"} and os.getxattr(work / "g", "user.k") == b"v"


@pytest.mark.parametrize("mode", ["rw", "through"])
@pytest.mark.parametrize("guest, host, text, bits", [
    ("printf new > f", "chmod 600 f", "new", 0o600),
    ("printf new >> f", "chmod 600 f", "oldnew", 0o600),
    ("chmod u+x f", "printf user >> f", "olduser", 0o744),
    ("chmod u+x f", "chmod o-r f", "old", 0o740)])
def test_only_attributes_that_the_guest_changed_are_set(cordon_once, mode, guest, host, text, bits):
    work = workspace(cordon_once, {"f": "old"})
    resume = pause(cordon_once, cordon_once.scratch / "work", f"cd /v; {guest}", "true",
                   "-v", f"{work}:/v:{mode}")
    on_host(cordon_once, work, host)
    assert resume() == (0, "")
    assert (texts(work)["f"], stat.S_IMODE((work / "f").stat().st_mode)) == (text, bits)


@pytest.mark.parametrize("umask", [0o077, 0o002])
def test_the_callers_umask_holds(cordon_once, umask):
    work, copy = workspace(cordon_once, {}), workspace(cordon_once, {}, "copy")
    script = "echo > f; mkdir d; echo > own; chmod 604 own; umask 0; echo > lax"
    sh(cordon_once, work, script, "--commit", "--save-changes=l.tar", umask=umask)
    cordon_once.command("apply", "l.tar", copy, umask=0o077)
    for root, mask in (work, umask), (copy, 0o077):
        assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in root.iterdir()} == {
            "f": 0o666 & ~mask, "d": 0o777 & ~mask, "own": 0o604, "lax": 0o666 & ~mask}


def test_writing_back_moves_no_time_under_the_guest(cordon):
    work = workspace(cordon, {"d/edited": "old", "d/moved": "", "calm/twin": "old"})
    os.link(work / "calm/twin", cordon.scratch / "outside")
    look = "find . -printf '%p %i %s %C@ %T@\\n' | sort"
    script = ("mkdir new; echo > new/f; echo >> d/edited; mv d/moved m; echo >> calm/twin;"
              f"{look} > /tmp/before; sync .; /bin/true; {look} | diff /tmp/before -")
    result = cordon.run("-v", f"{work}:/v:through", "-w/v", "sh", "-ec", script)
    assert (result.returncode, result.stdout) == (0, ""), result.stdout + result.stderr


def test_disk_bounds_a_volume_that_is_written_through(cordon):
    work = workspace(cordon, {"old": "x" * (9 << 20)})
    fill = "head -c 3M /dev/urandom"
    script = (f"for i in 1 2 3 4; do {fill} 1<> old; {fill} > same; sync .; done; rm same;"
              f"{fill} > a; sync a; {fill} > b; sync b; if {fill} > c; then exit 1; fi; rm a c;"
              f"{fill} > d;"
              "for i in $(seq 99); do head -c 99k /dev/zero > small$i || exit 0; sync .;"
              "done; exit 2")
    cordon.output("-v", f"{work}:/v:through", "-w/v", "--disk=8m", "sh", "-ec", script)
    used = subprocess.check_output(["du", "-sk", "--exclude=old", work]).split()[0]
    assert 7 << 10 < int(used) <= (8 << 10) + 64


@pytest.mark.parametrize("name", ["version-1.changes", "version-1.tar"])
def test_changes_that_the_first_release_stored_are_applied_whole(cordon_once, name):
    work = workspace(cordon_once, {})
    (cordon_once.scratch / name).write_bytes((RELEASED / name).read_bytes())
    result = cordon_once.command("apply", "--release=.envrc", name, work)
    assert (result.returncode, result.stderr) == (0, "")
    assert describe(work) == {
        ".envrc": ("drwxr-xr-x", None, ".envrc"),
        ".envrc/file": ("-rwxr-x---", b"text\n", ".envrc/file"),
        ".envrc/hole": ("-rw-r--r--", bytes(9000), ".envrc/hole"),
        ".envrc/link": ("lrwxrwxrwx", "file", ".envrc/link"),
        ".envrc/twin": ("-rwxr-x---", b"text\n", ".envrc/file")}


def test_a_directory_that_both_sides_make_holds_the_files_of_both(cordon_once):
    work = workspace(cordon_once, {})
    resume = pause(cordon_once, work, "mkdir -p d/in; printf guest > d/in/a",
                   "cp d/in/b d/c; ! cat d/.env", "--commit", "-q")
    make(work, {"d/in/b": "user", "d/.env": "secret"})
    assert resume()[0] == 0
    assert texts(work) == {"d/in/a": "guest", "d/in/b": "user", "d/c": "user", "d/.env": "secret"}


@pytest.mark.parametrize("kept", [False, True])
@pytest.mark.parametrize("host", ["echo host >> d/f", "sed -i '$a host' d/f"])
@pytest.mark.parametrize("move, new", [("mv d/f g", "g"), ("mv d e", "e/f")])
@pytest.mark.parametrize("edit, top", [
    (":", ""), ("sed -i '1i one' NEW; sed -i '1i two' NEW", "two\none\n"),
    ("text=$(echo one; cat NEW); echo \"$text\" > NEW", "one\n")])
def test_the_hosts_edits_follow_a_file_that_the_guest_moves(cordon_once, kept, host, move, new,
                                                            edit, top):
    work = workspace(cordon_once, {"d/f": LINES})
    resume = pause(cordon_once, work, f"{move}; {edit.replace('NEW', new)}", f"exit {kept:d}",
                   "--commit")
    on_host(cordon_once, work, host)
    status, said = resume()
    if kept:
        status = cordon_once.command(*advice(said)).returncode
    assert (status, texts(work)) == (0, {new: f"{top}{LINES}host\n"}), said
    assert not kept_sets(cordon_once)


def test_edits_that_clash_with_those_to_a_moved_file_stay_under_the_old_name(cordon_once):
    work = workspace(cordon_once, {"f": "old\n"})
    resume = pause(cordon_once, work, "mv f g; sed -i s/old/guest/ g", "true", "--commit")
    make(work, {"f": "host\n"})
    assert resume()[0] == 125 and texts(work) == {"f": "host\n", "g": "guest\n"}


@pytest.mark.parametrize("sign", [1, -1], ids=["killed", "full"])
@pytest.mark.parametrize("script", [
    "mv d/f d/g; mv o/f d/f; echo new > o/f", "mv d t; mv o d; mv t o",
    "mv d t; mkdir d; mv t d/d"])
def test_moves_that_were_cut_short_are_finished(cordon_once, sign, script):
    cordon, files = cordon_once, {"d/f": "one", "d/in/x": "two", "o/f": "three"}
    native = workspace(cordon, files, "native")
    on_host(cordon, native, script)
    cordon = with_programs(
        cordon, cordon_commit=cordon.stage.program("tests/security/interrupted-commit"))
    for step in range(3, 15):
        work, env = workspace(cordon, files, f"work{step}"), {"GIT_TEST_STEP": str(sign * step)}
        said = sh(cordon, work, script, "--commit", env=env).stderr
        for kept in kept_sets(cordon):
            said += cordon.command("apply", kept, work).stderr
        assert texts(work) == texts(native) and not kept_sets(cordon), (env, said)
