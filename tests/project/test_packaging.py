"""cordon as its users get it: from a Debian package, and by `meson install` from a clone."""

import os
import re
import shutil
import subprocess
import sys
import tarfile

from harness.driver import ROOT

USE_SDK = """
import cordon
with cordon.Sandbox() as box:
    print(box.commands.run("python3 -c 'print(6 * 7)'").stdout, end="")
"""


def call(*words, cwd):
    env = {"PATH": os.environ["PATH"], "HOME": os.environ.get("HOME", "/"), "LC_ALL": "C.UTF-8"}
    result = subprocess.run(words, cwd=cwd, env=env, umask=0o022, text=True, timeout=900,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert result.returncode == 0, result.stdout[-5000:]
    return result.stdout


def clone_working_tree(place):
    git = ["git", f"--git-dir={place}/origin.git", f"--work-tree={ROOT}", "-c", "user.name=test",
           "-c", "user.email=test@localhost"]
    call("git", "init", "--bare", "origin.git", cwd=place)
    call(*git, "add", "--all", cwd=ROOT)
    call(*git, "commit", "--message=The working tree", cwd=ROOT)
    call("git", "clone", (place / "origin.git").as_uri(), "clone", cwd=place)
    return place / "clone"


def check_release_archive(clone):
    call("meson", "dist", "--no-tests", "--formats=gztar", cwd=clone / "build-debian")
    [path] = clone.glob("build-debian/meson-dist/cordon-*.tar.gz")
    with tarfile.open(path) as archive:
        names = {member.name.split("/", 1)[1] for member in archive if not member.isdir()}
    assert names == set(call("git", "ls-files", cwd=clone).splitlines())


def check_installation(user, prefix, version, sdk):
    def output(*words):
        result = user.native(*words, env={"PATH": f"{prefix}/bin:/usr/bin", "PYTHONPATH": str(sdk)})
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert output("cordon", "--version").split()[-1] == version
    assert output("cordon", "run", "python3", "-c", "import os; print(os.getpid())") == "2\n"
    assert version in output("cordon-oci", "--version")
    assert output("python3", "-c", USE_SDK) == "42\n"

    # Each of these needs another helper.
    shutil.rmtree(user.env["XDG_CACHE_HOME"])
    output("cordon", "run", "--save-changes=layer.tar", "sh", "-c", "printf a >/tmp/a")
    assert output("cordon", "run", "--layer=layer.tar", "cat", "/tmp/a") == "a"
    assert any(path.is_file() for path in user.scratch.glob("cache/cordon/*")), "no rewriter"
    assert "getpid" in output("cordon", "bench", "--runners=cordon", "--runs=1", "--seconds=0.01",
                              "getpid")

    link = user.scratch / f"link-to-{prefix.name}"
    link.symlink_to(prefix / "bin/cordon")
    assert output(link, "run", "echo", "linked") == "linked\n"
    assert list(prefix.glob("share/man/man1/cordon.1*"))
    assert (prefix / "share/doc/cordon/docs/installing.md").exists()


def test_installed_from_a_package_and_from_a_clone(cordon_unprivileged, stage):
    """One test, since it takes a whole build."""
    user, place = cordon_unprivileged, stage.directory / "packaging"
    place.mkdir()
    place.chmod(0o755)
    clone = clone_working_tree(place)

    call("dpkg-buildpackage", "--build=binary", "--no-sign", "--ignore-builtin-builddeps",
         cwd=clone)
    [package] = place.glob("cordon_*_amd64.deb")
    call("dpkg-deb", "--extract", package, "unpacked", cwd=place)
    version = call("dpkg-deb", "--field", package, "Version", cwd=place).strip()
    assert "libarchive" in call("dpkg-deb", "--field", package, "Depends", cwd=place)

    call("meson", "configure", f"--prefix={place}/any prefix", "build-debian", cwd=clone)
    call("meson", "install", "-C", "build-debian", cwd=clone)
    assert call("git", "status", "--short", cwd=clone) == ""
    check_release_archive(clone)

    pip = [sys.executable, "-m", "pip", "--isolated", "--no-cache-dir"]
    call(*pip, "wheel", "--no-index", "--no-build-isolation", clone / "sdk/python", cwd=place)
    call(*pip, "install", "--no-index", "--target=sdk", f"cordon-{version}-py3-none-any.whl",
         cwd=place)
    shutil.rmtree(clone)

    user.env["XDG_CACHE_HOME"] = str(user.scratch / "cache")
    for prefix in ("unpacked/usr", "any prefix"):
        check_installation(user, place / prefix, version, place / "sdk")


def test_the_package_asks_for_what_the_build_needs():
    needed = re.search(r"build_packages=\((.*?)\)", (ROOT / "dev").read_text(), re.S)[1].split()
    asked = re.search(r"Build-Depends:(.*?)\n\S", (ROOT / "debian/control").read_text(), re.S)[1]
    build_essential = {"gcc", "libc6-dev"}
    assert set(needed) - build_essential <= {each.split()[0] for each in asked.split(",")}
