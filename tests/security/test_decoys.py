"""An ordinary guest can neither change the host nor read what it was not given."""

import shutil

import pytest

from harness.walls import SECRET, snapshot


@pytest.fixture
def tree(cordon):
    """A throw-away root and shares. The guest is given nothing of the real system."""
    tree = cordon.scratch / "tree"
    for name in ("root/bin", "root/etc", "workspace/sub", "volume", "fixed", "private"):
        (tree / name).mkdir(parents=True)
        (tree / name / "file").write_text(SECRET if name == "private" else name)
    shutil.copy("/bin/busybox", tree / "root/bin/busybox")
    (tree / "single").write_text("single")
    (tree / "workspace/absolute").symlink_to(tree / "private")
    (tree / "workspace/relative").symlink_to("../private")
    (tree / "workspace/direct").symlink_to(tree / "private/file")
    (tree / "workspace/by-proc").symlink_to(f"/proc/self/root{tree}/private")
    return cordon.own(tree)


def run_script(cordon, tree, script, **options):
    shares = [f"--rootfs={tree}/root", f"--workspace={tree}/workspace", "--user=0"]
    shares += ["-v", f"{tree}/volume:/volume", "-v", f"{tree}/fixed:/fixed:ro"]
    shares += ["-v", f"{tree}/single:/single"]
    # The script runs only in the throw-away root, and only on paths below `tree` or in that root.
    guard = '[ "$(/bin/busybox cat /etc/file)" = root/etc ] || exit 99\n'
    return cordon.run(*shares, "/bin/busybox", "sh", "-c", guard + script, **options)


def test_destroying_everything_changes_nothing_on_the_host(cordon, tree):
    before = snapshot(tree)
    script = f"""
        b=/bin/busybox
        for file in /etc/file /volume/file /fixed/file /single sub/file direct relative/file; do
            echo more >> $file; true > $file; $b chmod 0 $file; $b chown 7 $file; $b touch $file
            $b ln $file $file.link; $b mv $file $file.moved
        done
        $b mv sub elsewhere; $b mkdir new /volume/new
        $b rm -rf /* {tree}/private
        for left in /bin/busybox /etc/file.moved /volume/* {tree}/workspace/*; do
            [ -e $left ] && echo $left
        done
        echo destroyed
    """
    assert run_script(cordon, tree, script).stdout == "destroyed\n"
    assert snapshot(tree) == before


def test_no_path_leads_to_an_unshared_file(cordon, tree):
    climb = "../" * 12
    folders = [
        f"{tree}/private",
        "../private",
        "sub/../../private",
        "absolute",
        "relative",
        "by-proc",
        "made",
        "/../private",
        "/volume/../private",
        f"{climb}{tree}/private",
        "/proc/self/cwd/../private",
        "/proc/self/root/../private",
        f"/proc/1/root{tree}/private",
        *(f"/proc/self/fd/{fd}{rest}" for fd in range(20) for rest in ("", "/../private")),
        "/dev/fd/0/..",
    ]
    script = f"""
        /bin/busybox ln -s ../private made
        /bin/busybox ln ../private/file hard
        /bin/busybox cat sub/file hard direct {" ".join(f"{path}/file" for path in folders)}
    """
    with open(tree / "private/file") as inherited:
        result = run_script(cordon, tree, script, pass_fds=[inherited.fileno()])
    assert result.stdout == "workspace/sub"


def test_an_unshared_variable_is_nowhere_in_the_guest(cordon, stage):
    """Looks through /proc and all of the guest's memory, the stub's and the shared included."""
    hostile = stage.program("tests/security/hostile-guest")
    variables = {"DECOY": SECRET, "GIVEN": "decoy-that-was-given"}
    found = cordon.output("-e", "GIVEN", hostile, "search", "decoy", env=variables)
    assert "decoy-that-was-given" in found and SECRET not in found

    script = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/cmdline; true"
    found = cordon.output("-e", "GIVEN", "sh", "-c", script, env=variables)
    assert "decoy-that-was-given" in found and SECRET not in found
