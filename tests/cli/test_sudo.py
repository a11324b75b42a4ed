"""--sudo: becoming the sandbox's root, and installing packages there."""

import hashlib
import os
import subprocess
from pathlib import Path

import pytest

from harness import archives
from harness.live import Box
from harness.servers import file_server

USER = ["--sudo", "-u", "4321:4321"]
# The host's sources are of no use to a test, and reading their lists takes seconds.
NO_SOURCES = "sudo rm -rf /etc/apt/sources.list /etc/apt/sources.list.d/*"
APT = "sudo DEBIAN_FRONTEND=noninteractive apt-get -qq -y"


def shell(cordon, script, *options):
    return cordon.output(*USER, *options, "bash", "-ec", script).splitlines()


def package(directory, name, version, files, **control):
    """Builds NAME_VERSION.deb. A file that begins with #! is a program."""
    tree = directory / f"{name}-{version}"
    fields = {"Package": name, "Version": version, "Architecture": "amd64",
              "Maintainer": "root", "Description": "a sample", **control}
    text = "".join(f"{key}: {value}\n" for key, value in fields.items())
    for path, content in {"DEBIAN/control": text, **files}.items():
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        (tree / path).chmod(0o755 if content[:2] == "#!" else 0o644)
    deb = directory / f"{name}_{version}.deb"
    subprocess.run(["dpkg-deb", "-Znone", "--root-owner-group", "-b", tree, deb], check=True,
                   capture_output=True)
    return deb


def greeter(directory, version="1", **control):
    return package(directory, "greeter", version,
                   {"usr/bin/greet": f"#!/bin/sh\necho hello {version}\n"}, **control)


def host_state():
    return [Path(path).read_bytes() for path in ("/etc/passwd", "/etc/group")], \
        [os.path.lexists(path) for path in ("/usr/bin/greet", "/var/lib/dpkg/info/greeter.list")]


def test_sudo_and_su_become_root_and_other_users(cordon):
    assert shell(cordon, """
        id -u; sudo id -u; sudo -n id -G; sudo -u daemon id -un; sudo -u '#77' id -u
        sudo -g daemon id -gn; sudo -g daemon id -u
        su -c 'id -u'; echo 'id -u' | su; su -s /bin/sh -c 'echo $USER $0 $1' daemon a b
        sudo su - -c 'echo $PWD $0'; /usr/bin/sudo -D /usr pwd
        sudo -u daemon sh -c 'touch /etc/x 2>/dev/null || echo refused'
        sudo -v; sudo -k; sudo -l true; echo input | sudo -S cat
    """) == ["4321", "0", "0", "daemon", "77", "daemon", "4321", "0", "0", "daemon a b",
             "/root -bash", "/usr", "refused", "true", "input"]


def test_sudo_resets_the_environment_unless_it_is_asked_not_to(cordon_once):
    assert shell(cordon_once, r"""
        export A=1 B=2 LC_TIME=C PATH=/tmp:$PATH; show='echo ${A-no} ${B-no} $LC_TIME $HOME $USER'
        sudo sh -c "$show"; sudo -E sh -c "$show"; sudo -EH sh -c "$show"
        sudo --preserve-env=B sh -c "$show"; sudo A=3 -u daemon B=4 sh -c "$show"
        sudo sh -c 'echo $SUDO_USER $SUDO_UID $SUDO_GID ${PATH%%:*}'
        sudo -i echo '$PWD' 'a  b;'; sudo -s echo '$USER'; echo pwd | sudo -i
    """) == ["no no C /root root", "1 2 C /home/user root", "1 2 C /root root",
             "no 2 C /root root", "3 4 C /usr/sbin daemon", "user 4321 4321 /usr/local/sbin",
             "/root a  b;", "root", "/root"]


@pytest.mark.parametrize("command, status, message", [
    ("sudo sh -c 'exit 7'", 7, ""),
    ("sudo missing", 1, "sudo: missing: command not found"),
    ("sudo -u missing id", 1, "unknown user missing"),
    ("sudo -u '#-1' id", 1, "unknown user #-1"),
    ("sudo -g missing id", 1, "unknown group missing"),
    ("sudo", 1, "usage: sudo"),
    ("sudo -Z id", 1, "usage: sudo"),
    ("su -s /missing", 127, "failed to execute /missing"),
    ("setpriv --no-new-privs sudo id", 1, "no new privileges"),
])
def test_failures(cordon_once, command, status, message):
    result = cordon_once.run(*USER, "sh", "-c", command)
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr


@pytest.mark.parametrize("command", ["sudo -n id || sudo -n id", "/usr/bin/su -c id"])
def test_without_the_flag_there_is_no_root_and_a_hint(cordon_once, command):
    result = cordon_once.run("-u", "4321", "sh", "-c", command)
    assert result.returncode and not result.stdout
    assert result.stderr.count("--sudo") == 1


def test_a_package_installs_with_all_that_its_scripts_do(cordon_as_each_user):
    cordon, here = cordon_as_each_user, cordon_as_each_user.scratch
    subprocess.run(["cc", "-shared", "-xc", "-Wl,-soname,libgreet.so.1", "-o", here / "lib", "-"],
                   input=b"int greet;", check=True)
    package(here, "greeter", "1", {
        "usr/bin/greet": "#!/bin/sh\ncat /etc/greeter.conf\n",
        "usr/lib/libgreet.so.1": (here / "lib").read_bytes(),
        "etc/greeter.conf": "as shipped\n",
        "DEBIAN/conffiles": "/etc/greeter.conf\n",
        "DEBIAN/triggers": "activate-noawait ldconfig\ninterest /usr/share/greetings\n",
        "DEBIAN/postinst": """#!/bin/sh -e
            test $1 != triggered || exec cp /usr/share/greetings/* /run/triggered
            adduser --quiet --system --group --home /var/lib/greeter greeter
            runuser -u greeter -- touch /var/lib/greeter/own
            update-alternatives --quiet --install /usr/bin/hail hail /usr/bin/greet 1
        """})
    package(here, "greeting", "1", {"usr/share/greetings/a": "ahoy\n"})
    before = host_state()
    assert shell(cordon, f"""
        {NO_SOURCES}; {APT} install ./greeter_1.deb >&2; sudo dpkg -i greeting_1.deb >&2
        hail; cat /run/triggered; stat -c %U /var/lib/greeter/own
        /sbin/ldconfig -p | grep -c libgreet
        sudo dpkg -r greeter >&2; ls /etc/greeter.conf; sudo dpkg -P greeter >&2
        test ! -e /etc/greeter.conf; dpkg-query -Wf '${{db:Status-Status}}' bash
    """, "--workspace", here) == [
        "as shipped", "ahoy", "greeter", "1", "/etc/greeter.conf", "installed"]
    assert host_state() == before


def test_apt_installs_from_a_repository_that_is_allowed(cordon_unprivileged):
    here = cordon_unprivileged.scratch
    debs = [greeter(here, Depends="words, bash"), package(here, "words", "1", {})]
    (here / "Packages").write_text("".join(
        subprocess.check_output(["dpkg-deb", "-f", deb], text=True) +
        f"Filename: {deb.name}\nSize: {deb.stat().st_size}\n"
        f"SHA256: {hashlib.sha256(deb.read_bytes()).hexdigest()}\n\n" for deb in debs))
    with file_server(here) as server:
        host = f"packages.test:{server.port}"
        assert shell(cordon_unprivileged, f"""
            {NO_SOURCES}
            echo 'deb [trusted=yes] http://{host} ./' | sudo tee /etc/apt/sources.list >&2
            sudo apt-get update >&2 && {APT} install greeter >&2; greet; apt-mark showauto words
        """, "--add-host", "packages.test:127.0.0.1", "--allow", host) == ["hello 1", "words"]
    assert "/words_1.deb" in server.log


def test_the_hosts_packages_can_be_removed_and_upgraded(cordon_unprivileged):
    here = cordon_unprivileged.scratch
    package(here, "procps", "9:9", {"bin/ps": "#!/bin/sh\necho newer\n", "etc/sysctl.conf": "new\n",
                                    "DEBIAN/conffiles": "/etc/sysctl.conf\n"})
    assert shell(cordon_unprivileged, f"""
        {NO_SOURCES}; {APT} remove spin >&2; test ! -e /usr/bin/spin
        sudo dpkg -i procps_9:9.deb >&2; ps; cat /etc/sysctl.conf; test ! -e /usr/bin/top
    """, "--workspace", here) == ["newer", "new"]
    assert Path("/usr/bin/spin").exists() and Path("/usr/bin/top").exists()


def test_saved_changes_are_a_layer_of_installed_packages(cordon_as_each_user):
    cordon = cordon_as_each_user
    greeter(cordon.scratch), greeter(cordon.scratch, "2")
    debs = ["-v", f"{cordon.scratch}:/debs:ro"]
    shell(cordon, f"{NO_SOURCES}; {APT} install /debs/greeter_1.deb", *debs,
          "--save-changes", "greeter.tar")
    names = subprocess.check_output(["tar", "tf", cordon.scratch / "greeter.tar"], text=True)
    assert "usr/bin/greet" in names.split() and "sudo" not in names and "shadow" not in names

    assert cordon.output("--layer", "greeter.tar", "greet") == "hello 1\n"
    assert cordon.run("--layer", "greeter.tar", "-u", "4321", "sudo", "-n", "id").returncode
    assert shell(cordon, f"""
        dpkg-query -W greeter; {APT} install /debs/greeter_2.deb >&2; greet
    """, *debs, "--layer", "greeter.tar") == ["greeter\t1", "hello 2"]


@pytest.mark.parametrize("share", [["--workspace", ".", "--commit"], ["--workspace", ".:through"]])
def test_what_root_makes_is_committed_as_the_callers(cordon_as_each_user, share):
    cordon = cordon_as_each_user
    shell(cordon, "sudo install -D -o daemon -g daemon -m 6755 /bin/true new/program", *share)
    for path in cordon.scratch / "new", cordon.scratch / "new/program":
        made = path.stat()
        assert (made.st_uid, made.st_gid, made.st_mode & 0o7777) == (cordon.uid, cordon.gid, 0o755)


def on_a_host_with(cordon, directories, *args):
    """`cordon run` in a user namespace, where some of the host's directories are the test's."""
    binds = [word for guest, own in directories.items() for word in ("--bind", own, guest)]
    result = cordon.native("bwrap", "--unshare-user", "--dev-bind", "/", "/", *binds,
                           cordon.stage.cordon, "run", *USER, *args)
    if "bwrap:" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_apts_credentials_and_private_files_stay_out(cordon_as_each_user):
    cordon, apt = cordon_as_each_user, cordon_as_each_user.scratch / "apt"
    for name, text in {
        "auth.conf": "machine a.test login me password DECOY",
        "auth.conf.d/b.conf": "machine b.test login me password DECOY",
        "apt.conf": 'Acquire::http::Proxy "http://me:DECOY@proxy.test";',
        "apt.conf.d/10socks": 'Acquire {\r\n https { PROXY\r\n "socks5h://DECOY.test"; } };',
        "apt.conf.d/20plain": 'APT::Install-Recommends "false";',
        "sources.list": "deb https://me:DECOY@a.test/debian stable main",
        "sources.list.d/b.sources": "Types: deb\r\nURIs: https://DECOY@b.test/\r\nSuites: ./\r",
        "sources.list.d/private.list": "deb https://c.test/DECOY stable main",
        "sources.list.d/token.list": "deb https://me:x@d.test/DECOY stable main",
        "keyrings/private.gpg": "DECOY",
    }.items():
        (apt / name).parent.mkdir(parents=True, exist_ok=True)
        (apt / name).write_text(text + "\n")
        (apt / name).chmod(0o600 if "private" in name else 0o644)
    seen = on_a_host_with(cordon, {"/etc/apt": cordon.own(apt)}, "--hide", "token.list",
                          "sudo", "sh", "-c", """
        chmod -R a+r /etc/apt; grep -rs . /etc/apt; apt-config dump; apt-get update --print-uris""")
    assert "DECOY" not in seen and 'APT::Install-Recommends "false"' in seen
    assert "'https://a.test/debian/dists/stable/InRelease'" in seen and "'https://b.test/" in seen


def test_a_token_in_a_path_is_in_no_source_and_no_lists_name(cordon_unprivileged):
    cordon, here = cordon_unprivileged, cordon_unprivileged.scratch
    shown = ["b.test_archive_20250520T000000Z_dists_stable_InRelease", "c.test_x86%5f64_._Packages",
             "_etc_apt_mirrors_m.list_dists_stable_InRelease"]
    for name, text in {
        "apt/sources.list": "# deb https://a.test/DECOYq7Lw2xK9/ ./\r\n"
                            "deb http://b.test/archive/20250520T000000Z stable main",
        "apt/sources.list.d/flat.list": "deb http://c.test/x86_64 ./",
        "apt/sources.list.d/mirror.list": "deb mirror+file:/etc/apt/mirrors/m.list stable main",
        "apt/mirrors/m.list": "https://me:DECOY@mirror.test/debian",
        "apt/sources.list.d/a.list": "deb https://b.test/DECOYq7Lw2xK9/debian stable main",
        "apt/sources.list.d/b.sources": "URIs: https://b.test/DECOY-41d4-a716-446655440000",
        "apt/sources.list.d/private.list": "deb https://b.test/DECOY stable main",
        "apt/sources.list.d/hidden.list": "deb https://b.test/DECOY ./",
        "lib/lists/b.test_DECOYq7Lw2xK9_debian_dists_stable_InRelease": "",
        "lib/lists/b.test_DECOY_._Packages": "",
        "lib/lists/auxfiles/b.test_DECOY_mirrors": "",
        **{f"lib/lists/{name}": "" for name in shown},
    }.items():
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        (here / name).write_text(text + "\n")
        (here / name).chmod(0o600 if "private" in name else 0o644)
    seen = on_a_host_with(cordon, {"/etc/apt": here / "apt", "/var/lib/apt": here / "lib"},
                          "--hide", "hidden.list", "sudo", "sh", "-ec",
                          "grep -r . /etc/apt; ls -R /var/lib/apt; apt-get update --print-uris")
    assert "DECOY" not in seen and set(shown) <= set(seen.split())
    assert "https://mirror.test/debian" in seen and "'http://b.test/archive/2025" in seen


def test_the_hosts_own_sudo_does_not_matter(cordon_unprivileged):
    cordon, programs = cordon_unprivileged, cordon_unprivileged.scratch / "bin"
    programs.mkdir()
    (programs / "sudo").touch(0o111)
    greeter(cordon.scratch)
    assert on_a_host_with(cordon, {"/usr/local/bin": programs}, "--workspace", ".", "sh", "-ec", """
        sudo dpkg -i greeter_1.deb >&2; greet; stat -c %u /var/lib/dpkg/status /usr/bin/env
    """) == "hello 1\n0\n0\n"


def test_roots_shadow_is_the_sandboxes_own(cordon_once):
    lines = shell(cordon_once, "test ! -r /etc/shadow; sudo cat /etc/shadow /etc/gshadow")
    assert {line.split(":")[1] for line in lines} == {"*"}


def test_an_images_own_sudo_gives_way(cordon_as_each_user):
    image = cordon_as_each_user.scratch / "image.tar"
    image.write_bytes(archives.docker_archive([archives.shell_layer(), archives.layer(
        archives.file("usr/bin/sudo", "#!/bin/sh\necho a password is required\n", mode=0o4755),
        archives.file("etc/passwd", "app:x:500:500::/:/bin/sh\n"))], {"User": "app"}))
    script = "/usr/bin/sudo sh -c 'id -u'; /bin/su -c 'id -u' app"
    assert cordon_as_each_user.output("--sudo", "--image", image, "sh", "-c", script) == "0\n500\n"
    assert "password" in cordon_as_each_user.output("--image", image, "/usr/bin/sudo", "id")


def test_a_live_sandbox_keeps_what_was_installed(cordon_once):
    deb = greeter(cordon_once.scratch)
    box = Box(cordon_once, *USER, "-v", f"{deb}:/greeter.deb:ro")
    assert box.exec("sudo", "dpkg", "-i", "/greeter.deb").returncode == 0
    assert box.exec("greet").stdout == "hello 1\n"
