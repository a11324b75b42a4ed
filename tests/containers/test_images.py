"""--image and --layer: what a guest finds in them."""

import bz2
import errno
import gzip
import json
import lzma
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from harness.archives import (Layout, directory, docker_archive, docker_files, entry,
                              file, hard_link, layer, shell_layer, symlink)
from harness.driver import ROOT
from harness.engines import Machine, make_root
from harness.guide import follow
from harness.seccomp import refusing

SHELL = shell_layer()

# Podman writes the second layer, whiteouts and all, from what this does to a container's files.
CHANGES = """
rm bin/vi; rm -r opt/gone; rm -r opt/remade; mkdir opt/remade; echo new >opt/remade/new
rm opt/kind; mkdir opt/kind; echo second >opt/replaced
echo linked >opt/first; ln opt/first opt/second; chown 1000:50 opt/first; chmod 4750 opt/first
ln -s /etc/passwd opt/link; mkfifo opt/fifo; : >opt/empty; echo é >'opt/café au lait'
echo staff:x:50:alice >>etc/group; chown 1000:1000 home/alice; chmod 700 home/alice
"""
SETTINGS = ["USER alice", "WORKDIR /home/alice", "ENV GREETING=hello", 'ENTRYPOINT ["sh", "-c"]',
            'CMD ["echo $GREETING $(id) $PWD $HOME"]']
DESCRIBE = """
find bin home opt -type d -exec stat -c '%n %A %u %g' {} + | sort
find bin home opt ! -type d -exec stat -c '%N %A %u %g %h %s' {} + | sort
find bin home opt -type f -exec md5sum {} + | sort
"""


@pytest.fixture(scope="module")
def saved(stage):
    """A directory with one image of podman's in each of its formats, and how podman sees it."""
    if os.geteuid():
        pytest.skip("podman needs root to keep its files' owners")
    place = Path(tempfile.mkdtemp(dir=stage.directory))
    place.chmod(0o755)
    root = make_root(place / "root")
    for name in ("gone/file", "remade/old", "kind", "replaced"):
        (root / "opt" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "opt" / name).write_text("first\n")
    with Machine(place) as machine:
        machine.output("sh", "-ec", """
            cd $0; changes=$1 describe=$2; shift 2
            export STORAGE_DRIVER=vfs
            tar -C root -c . | podman import -q - base
            podman create -q --name box --network none base sh
            (cd $(podman mount box); sh -ec "$changes"; busybox sh -c "$describe") >expected
            podman commit -q "$@" box app:1
            podman save -q -o docker.tar app:1
            podman save -q -o oci.tar --format oci-archive app:1
            podman push -q --compression-format gzip app:1 oci:gzip
            podman push -q --compression-format zstd app:1 oci:zstd
            podman save -q -o both.tar --multi-image-archive app:1 base
            chmod -R a+rX *.tar gzip zstd
        """, place, CHANGES, DESCRIBE, *(f"--change={each}" for each in SETTINGS))
    return place


def write(cordon, name, data):
    (cordon.scratch / name).write_bytes(data)
    return name


def shell(cordon, script, *layers, options=()):
    """Runs a script in an image of those layers. The shell is apart, to be imported only once."""
    image = write(cordon, "image.tar", docker_archive(layers))
    return cordon.output("--image", image, "--layer", write(cordon, "shell.tar", SHELL), *options,
                         "/bin/sh", "-c", script).splitlines()


def stacked(cordon, *layers):
    return [f"--layer={write(cordon, f'{i}.tar', each)}" for i, each in enumerate(layers)]


@pytest.mark.parametrize("form", ["docker.tar", "oci.tar", "gzip", "zstd", "both.tar:app:1"])
def test_an_image_has_the_files_that_podman_sees(cordon_unprivileged, saved, form):
    found = cordon_unprivileged.output("--image", saved / form, "-u0", "-w/", DESCRIBE)
    assert found == (saved / "expected").read_text()
    assert "opt/second -rwsr-x--- 1000 50 2 7" in found and "opt/gone" not in found


def test_an_image_says_who_runs_what_and_where(cordon, saved):
    assert cordon.output("--image", saved / "docker.tar") == (
        "hello uid=1000(alice) gid=1000(alice) groups=50(staff),1000(alice) "
        "/home/alice /home/alice\n")


@pytest.mark.parametrize("words, output", [
    (["echo $GREETING"], "hello"),
    (["-e", "GREETING=hi", "echo $GREETING"], "hi"),
    (["-u", "root", "id -G; echo $HOME"], "0\n/root"),
    (["-u", "alice:root", "id -G"], "0"),
    (["-u", "77", "id"], "uid=77 gid=0(root) groups=0(root)"),
    (["-w", "below", "pwd"], "/home/alice/below"),
    (["--entrypoint", "echo"], ""),
    (["--entrypoint", "echo", "one"], "one"),
    (["--entrypoint=", "echo", "two"], "two"),
])
def test_options_override_an_image_as_in_docker(cordon_once, saved, words, output):
    assert cordon_once.output("--image", saved / "docker.tar", *words) == output + "\n"


def test_a_live_sandbox_takes_all_but_the_command(cordon_as_each_user, saved):
    cordon = cordon_as_each_user
    started = cordon.command("start", "--socket=./box", f"--die-with={os.getpid()}", "--image",
                             saved / "docker.tar")
    assert started.returncode == 0, started.stderr
    result = cordon.command("exec", "./box", "sh", "-c", "echo $GREETING $(id -G) $PWD")
    groups = [cordon.command("exec", "-u", user, "./box", "id", "-G").stdout
              for user in ("alice", "1000", "alice:root", "root", "77")]
    cordon.command("stop", "./box")
    assert result.stdout == "hello 1000 50 /home/alice\n"
    assert groups == ["1000 50\n", "1000 50\n", "0\n", "0\n", "0\n"]


def test_an_images_directory_stays_text_in_a_listing(cordon_once):
    write(cordon_once, "image.tar", docker_archive([], {"WorkingDir": "/a\033[2J\nb"}))
    env = {"CORDON_RUNTIME_DIR": str(cordon_once.scratch / "run")}
    cordon_once.command("start", "--name=box", f"--die-with={os.getpid()}", "--image=image.tar",
                        env=env)
    listing = cordon_once.command("ls", env=env).stdout
    cordon_once.command("stop", "box", env=env)
    assert listing.endswith(" /a?[2J?b\n")


def test_one_of_several_images_must_be_named(cordon_once, saved):
    assert cordon_once.output("--image", saved / "both.tar:base", "cat", "opt/kind") == "first\n"
    assert "choose among localhost/" in cordon_once.run("--image", saved / "both.tar").stderr
    assert "no image called x" in cordon_once.run("--image", saved / "both.tar:x").stderr


def test_the_image_for_this_platform_is_chosen(cordon_once):
    layout = Layout(cordon_once.scratch / "layout")
    platforms = [
        layout.image([], {"Cmd": ["sh", "-c", f"echo {name}"]},
                     platform={"os": "linux", "architecture": name})
        for name in ("arm64", "amd64", "unknown")]
    layout.finish(layout.index(*platforms))
    assert cordon_once.output("--image=layout", *stacked(cordon_once, SHELL)) == "amd64\n"


def test_the_host_shows_nowhere_in_an_image(cordon_as_each_user):
    cordon = cordon_as_each_user
    assert shell(cordon, "ls / /etc | xargs") == [
        "/: bin dev etc proc sys tmp /etc: hostname hosts resolv.conf"]
    for program in ("python3", "/usr/bin/python3"):
        assert cordon.run("--image", "image.tar", program).returncode == 127


def test_an_image_runs_without_landlock(cordon_once, saved):
    no_landlock = refusing(444, errno.ENOSYS)
    assert cordon_once.output("--image", saved / "docker.tar", "cat /opt/replaced",
                              preexec_fn=no_landlock) == "second\n"


def test_an_environment_is_prepared_once_and_started_again(cordon_as_each_user, saved):
    cordon, root = cordon_as_each_user, ["--image", saved / "docker.tar", "-u0", "-w/"]
    steps = ["rm -r opt/remade bin/ed; mkdir opt/remade; ln opt/empty opt/also; chown 7:8 opt/kind",
             "mv opt home/alice; echo x >>home/alice/opt/also; chmod 711 home; ln -s a bin/b",
             "cd home; mkfifo pipe; ln pipe twin; echo >tool; chmod 6755 tool; chmod g+s .; cd /",
             "chmod g-s home; chmod 600 home/pipe; mv home/alice/opt opt"]
    for number, step in enumerate(steps):
        left = cordon.output(*root, f"--save-changes={number}.tar",
                             f"{step}; {DESCRIBE}")
        root.append(f"--layer={number}.tar")
        assert cordon.output(*root, DESCRIBE) == left
    for line in "opt/empty -rw-r--r-- 0 0 2 2", "tool -rwsr-sr-x", "twin prw-------", "opt/fifo p":
        assert line in left


def test_the_manuals_example(cordon_unprivileged):
    cache = {"XDG_CACHE_HOME": str(cordon_unprivileged.scratch / "cache")}
    follow(ROOT / "docs/images.md", cordon_unprivileged, env=cache)


def test_a_bare_variable_does_not_pass_the_callers(cordon_once):
    write(cordon_once, "image.tar", docker_archive([], {"Env": ["TOKEN", "A=b=c"]}))
    assert cordon_once.output("--image=image.tar", *stacked(cordon_once, SHELL), "sh", "-c",
                              "echo $TOKEN $A", env={"TOKEN": "decoy"}) == "b=c\n"


def test_an_images_files_can_be_changed_for_one_run(cordon):
    files = layer(file("d/a", "a\n"), hard_link("d/b", "d/a"), file("d/c"), file("e/f/g", "g\n"))
    script = "cat d/b; echo more >>d/a; cat d/b; rm d/c; mv e d; cat d/e/f/g; ls d"
    expected = ["a", "a", "more", "g", "a", "b", "e"]
    assert shell(cordon, script, files) == expected
    assert shell(cordon, script, files) == expected


def test_owners_and_modes_bind_the_guest(cordon_as_each_user):
    files = layer(file("secret", "x", mode=0o600), file("mine", "y\n", mode=0o400, uid=3000000),
                  file("dated", mtime=1234567890.5),
                  entry("zero", tarfile.CHRTYPE, mode=0o666, devmajor=1, devminor=5))
    script = "cat secret 2>&1; cat mine; stat -c %y dated; stat -c '%F %t:%T' zero"
    assert shell(cordon_as_each_user, script, files, options=["-u3000000"]) == [
        "cat: can't open 'secret': Permission denied", "y",
        "2009-02-13 23:31:30.500000000 +0000", "character special file 1:5"]


def test_shares_and_read_only_apply_to_an_image(cordon_as_each_user):
    cordon = cordon_as_each_user
    shared = write(cordon, "shared", b"host\n")
    options = ["--read-only", f"--volume={shared}:/etc/app", "--workspace=."]
    files = layer(file("etc/app", "image\n"), symlink("etc/hosts", "/nowhere"))
    script = "cat /etc/app shared; touch /new 2>&1; grep -c 127.0.0.1 /etc/hosts"
    assert shell(cordon, script, files, options=options) == [
        "host", "host", "touch: /new: Read-only file system", "1"]


BELOW = layer(file("t/dir/old"), file("t/dir/sub/old"), file("t/file"), directory("t/own", 0o700))
LIST = "cd /t; echo $(find . -mindepth 1 | cut -c3- | sort) $(stat -c %a own)"


@pytest.mark.parametrize("above, names", [
    ([file("t/.wh.dir"), file("t/.wh.absent")], "file own 700"),
    ([file("t/dir/.wh..wh..opq"), file("t/dir/new")], "dir dir/new file own 700"),
    ([file("t/dir/sub/new"), file("t/dir/.wh..wh..opq")], "dir dir/sub dir/sub/new file own 700"),
    ([file("t/.wh.dir"), file("t/dir/new")], "dir dir/new file own 700"),
    ([file("t/dir/new"), file("t/.wh.dir")], "dir dir/new file own 700"),
    ([file("t/dir"), directory("t/file"), file("t/file/x")], "dir file file/x own 700"),
    ([file("./t/.wh.dir"), file("/t//own/x")], "file own own/x 700"),
    ([file("t/.wh.dir"), directory("t/own", 0o711)], "file own 711"),
], ids=["whiteout", "opaque", "opaque-last", "remade", "whiteout-last", "kinds", "implied", "mode"])
def test_a_layer_acts_the_same_in_an_image_and_over_any_root(cordon_once, above, names):
    cordon, above = cordon_once, layer(*above)
    assert shell(cordon, LIST, BELOW, above) == [names]
    assert shell(cordon, LIST, BELOW, options=stacked(cordon, above)) == [names]
    assert cordon.output(*stacked(cordon, BELOW, above), "sh", "-c", LIST) == names + "\n"

    (cordon.scratch / "root").mkdir()
    subprocess.run(["tar", "-x"], input=BELOW, cwd=cordon.scratch / "root", check=True)
    options = stacked(cordon, SHELL, above)
    assert cordon.output("--rootfs=root", *options, "sh", "-c", LIST) == names + "\n"


def test_a_layer_lies_over_the_hosts_system(cordon):
    changes = layer(file("usr/bin/tool", "#!/bin/sh\necho tool\n", mode=0o755),
                    file("usr/bin/.wh.perl"), file("etc/ssl/certs/own.pem", "own\n"),
                    file("etc/shells", "/bin/own\n"), file("tmp/kept", "kept\n"))
    options = stacked(cordon, changes)
    assert cordon.output(*options, "tool") == "tool\n"
    assert cordon.run(*options, "perl").returncode == 127
    script = """ls /usr/bin | grep -x -e perl -e tool -e env; stat -c %a /tmp
        cat /etc/ssl/certs/own.pem /etc/shells /tmp/kept; ls /etc/ssl/certs/ca-cert*"""
    assert cordon.output(*options, "sh", "-c", script).split() == [
        "env", "tool", "1777", "own", "/bin/own", "kept", "/etc/ssl/certs/ca-certificates.crt"]


def test_a_path_through_a_link_stays_in_the_image(cordon_as_each_user):
    cordon = cordon_as_each_user
    outside = cordon.scratch / "outside"
    outside.mkdir()
    cordon.own(outside)
    files = layer(symlink("absolute", str(outside)), file("absolute/a"),
                  symlink("relative", "../" * 20 + str(outside)), file("relative/b"))
    assert shell(cordon, f"ls {outside}", files) == ["a", "b"]
    assert list(outside.iterdir()) == []


def zstd(data):
    return subprocess.check_output(["zstd", "-1"], input=data)


@pytest.mark.parametrize("compress", [
    gzip.compress, zstd, bz2.compress, lzma.compress,
    lambda data: gzip.compress(data[:700]) + gzip.compress(data[700:]),
], ids=["gzip", "zstd", "bzip2", "xz", "two-members"])
def test_compressed_archives_and_layers(cordon_once, compress):
    write(cordon_once, "image", compress(docker_archive([layer(file("a", "image\n"))])))
    options = stacked(cordon_once, SHELL, compress(layer(file("b", "layer\n"))))
    assert cordon_once.output("--image=image", *options, "sh", "-c", "cat a b") == "image\nlayer\n"


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT], ids=["gnu", "pax"])
def test_names_keep_their_bytes(cordon_once, format):
    names = [b"caf\xc3\xa9", b"cafe\xcc\x81", b"latin\xe9", b"._resource", b"n" * 255, b"a\\b\nc"]
    files = layer(*(file("t/" + os.fsdecode(name)) for name in names), format=format)
    found = cordon_once.run(*stacked(cordon_once, files), "find", "/t", "-type", "f", "-printf",
                            r"%f\0", text=False)
    assert sorted(found.stdout.split(b"\0")[:-1]) == sorted(names), found.stderr


def test_a_sparse_file_keeps_its_holes(cordon_once):
    script = "printf a >f; truncate -s 100m f; printf z >>f; tar -Scf sparse.tar f"
    subprocess.run(["sh", "-ec", script], cwd=cordon_once.scratch, check=True)
    cache = cordon_once.scratch / "cache"
    assert cordon_once.output("--layer=sparse.tar", "sh", "-c", "head -c1 /f; tail -c1 /f",
                              env={"XDG_CACHE_HOME": str(cache)}) == "az"
    assert sum(path.lstat().st_blocks * 512 for path in cache.glob("*/images-1/*/*")) < 1 << 20


def test_docker_stores_a_repeated_layer_as_a_link(cordon_once):
    again = layer(file("a", "again\n"))
    files = docker_files([again, layer(file(".wh.a")), again])
    members = [entry(name, data=data) for name, data in files.items() if name != "2/layer.tar"]
    write(cordon_once, "image.tar", layer(symlink("2/layer.tar", "../0/layer.tar"), *members))
    options = stacked(cordon_once, SHELL)
    assert cordon_once.output("--image=image.tar", *options, "sh", "-c", "cat a") == "again\n"


def test_a_policy_file_names_an_image_beside_it(cordon_once):
    (cordon_once.scratch / "team").mkdir()
    write(cordon_once, "team/image.tar", docker_archive([SHELL]))
    write(cordon_once, "team/layer.tar", layer(file("a", "a\n")))
    policy = {"version": 1, "image": "image.tar:test", "layer": ["layer.tar"]}
    write(cordon_once, "team/policy.json", json.dumps(policy).encode())
    assert cordon_once.output("--policy=team/policy.json", "sh", "-c", "cat /a") == "a\n"
