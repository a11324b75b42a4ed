"""--home and `cordon homes`. test_homes_shared.py has two runs in one home."""

import os
import shutil
import stat

import pytest

from harness import archives
from harness.live import Box, eventually
from harness.trees import make, texts


@pytest.fixture(autouse=True)
def own_homes(request):
    for name in "cordon", "cordon_once", "cordon_unprivileged":
        if name in request.fixturenames:
            cordon = request.getfixturevalue(name)
            cordon.env["XDG_DATA_HOME"] = str(cordon.scratch / "data")
            cordon.env["XDG_STATE_HOME"] = str(cordon.scratch / "state")


def files_of(cordon):
    """The host's side of the home named "a"."""
    return cordon.scratch / "data/cordon/homes/a.cordon-home/files"


@pytest.fixture
def files(cordon):
    return files_of(cordon)


@pytest.fixture
def homes(files):
    return files.parents[1]


def sh(cordon, script, *options):
    """What a script prints in the home named "a". cordon must have nothing to say."""
    result = cordon.run("--home=a", *options, "sh", "-ec", f"cd; {script}")
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def names(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))


def test_nothing_is_hidden_or_held_back_in_a_home(cordon, files):
    paths = ".ssh/id_ed25519 .claude/.credentials.json .bashrc .env p/.git/hooks/pre-commit"
    sh(cordon, f"for f in {paths}; do mkdir -p $(dirname $f); echo $f > $f; done; ln -s /etc out")
    assert sh(cordon, f"cat {paths}; readlink out").split() == [*paths.split(), "/etc"]
    assert cordon.output("--home=b", "sh", "-c", "ls -A ~") == ""
    assert {stat.S_IMODE(path.stat().st_mode) for path in (files, files.parent)} == {0o700}


def test_a_home_outlasts_a_killed_run(cordon, files):
    run = cordon.start("--home=a", "sh", "-c", "echo token > ~/login; sync ~/login; echo; read _")
    run.stdout.readline()
    run.kill()
    run.wait()
    assert sh(cordon, "cat login") == "token\n"


def test_a_home_of_version_1_opens_and_a_later_one_is_refused(cordon, homes, files):
    files.mkdir(parents=True)
    (files / "login").write_text("token")
    (files.parent / "turn").touch()
    (files.parent / "version").symlink_to("1")
    (homes / "b.cordon-home").mkdir()
    (homes / "b.cordon-home/version").symlink_to("10")
    cordon.own(cordon.scratch / "data")
    assert sh(cordon, "cat login") == "token"
    result = cordon.run("--home=b", "true")
    assert result.returncode == 125 and "later release" in result.stderr


@pytest.mark.parametrize("name", ["..", ".a", "a/b", "-a", "a b", "a\n", "é", "a" * 65])
def test_a_bad_name_is_refused(cordon_once, name):
    for args in ["run", f"--home={name}", "true"], ["homes", "rm", name]:
        result = cordon_once.command(*args)
        assert result.returncode == 125 and "cannot name a home" in result.stderr
    assert names(cordon_once.scratch) == []


def test_a_home_is_hidden_in_a_share_that_holds_it(cordon, homes, files):
    sh(cordon, "echo decoy > notes")
    for share in cordon.scratch, homes:
        result = cordon.run("-v", f"{share}:rw", "sh", "-c",
                            f"cat {files}/notes; grep -r decoy {share}; echo x > {files}/.bashrc")
        assert result.stdout == "" and "Permission denied" in result.stderr
    assert names(files) == ["notes"]


def test_mount_points_leave_nothing_in_a_home(cordon, files):
    home = sh(cordon, "pwd").strip()
    make(cordon.scratch, {"tool/bin/x": "x\n", "rc": "rc\n"})
    mounts = ["-v", f"tool:{home}/.local/share/tool:ro", "-v", f"rc:{home}/.config/rc:ro",
              "--tmpfs", f"{home}/project"]
    assert sh(cordon, "cat .local/share/tool/bin/x .config/rc; echo > project/f",
              *mounts) == "x\nrc\n"
    assert names(files) == []
    sh(cordon, "mkdir .local/state; echo > .local/state/f; sync; echo > .local/share/g", *mounts)
    assert names(files) == [".local", ".local/share", ".local/share/g", ".local/state",
                            ".local/state/f"]


@pytest.mark.parametrize("left", ["ln -s /usr/bin", "ln -s /nowhere", "ln -s OUTSIDE", "touch"])
def test_what_a_guest_left_in_the_way_of_a_mount_is_covered(cordon, files, left):
    home = sh(cordon, "pwd").strip()
    make(cordon.scratch, {"tool/x": "x\n", "outside/decoy": ""})
    outside = cordon.own(cordon.scratch / "outside")
    left = left.replace("OUTSIDE", str(outside))
    sh(cordon, f"{left} project; {left} .local; mkdir rc")
    mounts = ["-v", f"tool:{home}/project:ro", "-v", f"tool:{home}/.local/tool:ro",
              "-v", f"tool/x:{home}/rc:ro"]
    assert sh(cordon, "cat rc; realpath project/x .local/tool/x; echo > .local/new",
              *mounts).split() == ["x", f"{home}/project/x", f"{home}/.local/tool/x"]
    assert names(outside) == ["decoy"]
    assert (files / ".local/new").exists() and not (files / ".local").is_symlink()


def test_sockets_and_fifos_work_for_the_run(cordon, files):
    assert sh(cordon, """mkdir d; mkfifo d/fifo; sync; echo piped > d/fifo & cat d/fifo
python3 -c 'import os, socket as s
server, client = s.socket(s.AF_UNIX), s.socket(s.AF_UNIX)
server.bind("d/socket"); server.listen(); os.sync(); client.connect("d/socket"); print("bound")'
""") == "piped\nbound\n"
    assert names(files) == ["d"]


def test_a_home_belongs_to_whoever_runs_in_it(cordon, files):
    sh(cordon, "echo 1 > f; chmod 4755 f; touch g; chown 7:7 g", "-u0")
    assert sh(cordon, "echo 2 >> f; cat f; stat -c %u:%a . f g", "-u1234", "--read-only").split() \
        == ["1", "2", "1234:700", "1234:755", "1234:644"]
    assert {path.stat().st_uid for path in files.iterdir()} == {cordon.uid}


@pytest.mark.parametrize("process, home", [({}, "/root"), ({"User": "1234"}, "/home/user"),
                                           ({"Env": ["HOME=/app"]}, "/app")])
def test_a_home_lies_where_an_image_looks_for_it(cordon, files, process, home):
    image = cordon.scratch / "image.tar"
    image.write_bytes(archives.docker_archive([archives.shell_layer()], process))
    sh(cordon, "echo $HOME > where", f"--image={image}", "--quiet")
    assert texts(files) == {"where": home + "\n"}


def test_homes_are_listed_and_one_in_use_stays(cordon, files):
    assert cordon.command("homes").stdout.split() == ["NAME", "SIZE", "LAST", "USED", "STATE"]
    cordon.output("--home=b", "sh", "-c", "head -c 3M /dev/urandom > ~/f")
    box = Box(cordon, "--home=a")
    box.sh("echo live > ~/f")
    eventually(lambda: texts(files) == {"f": "live\n"})
    a, b = (line.split() for line in cordon.command("homes", "ls").stdout.splitlines()[1:])
    assert (a[0], a[4:], b[0], b[1][0], b[1][-1], b[4:]) == ("a", ["in", "use"], "b", "3", "m",
                                                             ["idle"])
    result = cordon.command("homes", "rm", "a", "b", "c")
    assert (result.returncode, result.stdout) == (125, "removed b\n")
    assert "a is in use" in result.stderr and "no home c" in result.stderr
    assert box.sh("cat ~/f") == "live\n"


def test_a_tree_can_be_copied_into_a_home(cordon, files):
    tree = {"a/b/c": "c", "a/d": "d", "e": "e"}
    make(cordon.scratch / "tree", tree)
    box = Box(cordon, "--home=a")
    assert cordon.command("cp", "tree", "box:tree").returncode == 0
    assert box.sh("sync; ls ~") == "tree\n" and texts(files / "tree") == tree


def test_removal_follows_no_link_and_minds_no_mode(cordon, homes, files):
    make(cordon.scratch, {"outside/decoy": ""})
    outside = cordon.own(cordon.scratch / "outside")
    mode = outside.stat().st_mode
    sh(cordon, f"mkdir -p d/e/f; ln -s {outside} d/e/out; chmod 0 d/e; chmod 555 d; chmod 500 .")
    shutil.copytree(outside, homes / ".a.cordon-home")  # as a removal that was killed leaves it
    cordon.own(homes / ".a.cordon-home")
    assert cordon.command("homes", "rm", "a").stdout == "removed a\n"
    assert (os.listdir(homes), names(outside), outside.stat().st_mode) == ([], ["decoy"], mode)


def test_what_a_guest_shuts_itself_out_of_is_not_lost(cordon):
    assert sh(cordon, """mkdir -p d/e; echo 1 > d/e/f; echo 2 > g; chmod 0 d/e/f d/e d; chmod 200 g
        sync; sleep 0.15; stat -c %a d g; echo 3 >> g; chmod 700 d d/e d/e/f; echo 4 >> d/e/f
        chmod 0 d/e/f d/e d .""") == "0\n200\n"
    assert sh(cordon, "chmod 700 d d/e d/e/f g; cat d/e/f g") == "1\n4\n2\n3\n"
