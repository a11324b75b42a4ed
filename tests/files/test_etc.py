"""What the guest has of /etc, on hosts that the tests make up in a user namespace."""

import hashlib
import shutil

import pytest

SHIPPED = {
    "app/app.conf": "colour = blue\n# password = example1\n",
    "app/conf.d/copied by a script": "from a template\n",
    "app/edited.xml": "<settings/>\n",
    "app/private.conf": "DECOY, as it was shipped\n",
    "app/company.conf": "api_token: DECOY-1234\n",
    "closed/app.conf": "DECOY, in a private directory\n",
    "ssh/ssh_config": "DECOY, of the host's own business\n",
    "mime.types": "packed\n",
    "empty": "",
}
OWN = {
    "app/edited.xml": "<settings>DECOY</settings>\n",
    "app/own.conf": "DECOY\n",
    "machine-id": "DECOY\n",
    "environment": "KEY=DECOY\n",
    "pip.conf": "[global]\nindex-url = https://DECOY.test/\n",
    "DECOY-by-name": "",
}
PUBLIC = ["/etc/app/app.conf", "/etc/app/conf.d/copied by a script", "/etc/app/to-usr",
          "/etc/app/to-public"]


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def lines(form, digest):
    return "".join(form.format(name=name, digest=hashlib.new(digest, text.encode()).hexdigest())
                   for name, text in SHIPPED.items())


class Host:
    def __init__(self, cordon):
        self.cordon, self.root = cordon, cordon.scratch
        for name, text in {**SHIPPED, **OWN}.items():
            write(self.root / "etc" / name, text)
        (self.root / "etc/app/private.conf").chmod(0o640)
        (self.root / "etc/closed").chmod(0o750)
        for name, target in {"to-usr": "/usr/bin/env", "to-public": "app.conf",
                             "to-own": "own.conf", "to-home": "/home/DECOY/app.conf"}.items():
            (self.root / "etc/app" / name).symlink_to(target)
        (self.root / "var/tmp").mkdir(parents=True)
        self.binds = ["--bind", self.root / "etc", "/etc", "--bind", self.root / "var", "/var"]

    def install_with_dpkg(self):
        conffiles = lines(" /etc/{name} {digest}\n", "md5").splitlines(keepends=True)
        write(self.root / "var/lib/dpkg/info/app.md5sums",
              conffiles.pop(1).split()[-1] + "  usr/share/app/template\n")
        write(self.root / "var/lib/dpkg/status", "Package: app\nConffiles:\n" + "".join(conffiles))

    def install_with_pacman(self):
        write(self.root / "var/lib/pacman/local/app-1/files",
              "%BACKUP%\n" + lines("etc/{name}\t{digest}\n", "md5"))

    def sh(self, script, *options):
        self.cordon.own(self.root)
        result = self.cordon.native("bwrap", "--unshare-user", "--dev-bind", "/", "/", *self.binds,
                                    self.cordon.stage.cordon, "run", *options, "sh", "-ec", script)
        if "bwrap:" in result.stderr:
            pytest.skip(result.stderr)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()


@pytest.fixture
def host(cordon_as_each_user):
    return Host(cordon_as_each_user)


@pytest.mark.parametrize("manager", ["dpkg", "pacman"])
def test_only_what_a_package_shipped_for_all_to_read(host, manager):
    getattr(host, f"install_with_{manager}")()
    assert sorted(host.sh("find /etc/app ! -type d")) == sorted(PUBLIC)
    assert host.sh("ls -lR /etc | grep DECOY || grep -Rs DECOY /etc || head -1 /etc/app/to-public",
                   "-u", "0") == ["colour = blue"]


def test_it_is_roots_and_can_be_hidden(host):
    host.install_with_dpkg()
    script = """stat -c %u:%g:%a /etc /etc/app /etc/app/app.conf; touch /etc/new || echo refused
        cat /etc/app/conf.d/* || echo hidden"""
    assert host.sh(script, "-u", "1234", "--hide", "/etc/app/conf.d") == \
        ["0:0:755", "0:0:755", "0:0:644", "refused", "hidden"]


def test_a_later_edit_stays_out_and_a_later_package_comes_in(host):
    host.install_with_dpkg()
    host.sh("test ! -e /etc/new.conf")
    write(host.root / "etc/app/app.conf", "DECOY\n")
    host.sh("! grep -Rs DECOY /etc")
    write(host.root / "etc/new.conf", "new\n")
    with open(host.root / "var/lib/dpkg/status", "a") as status:
        print(" /etc/new.conf", hashlib.md5(b"new\n").hexdigest(), file=status)
    assert host.sh("cat /etc/new.conf; ! grep -Rs DECOY /etc") == ["new"]


def test_a_host_with_no_package_manager_shows_the_essentials(host):
    shutil.copy("/etc/protocols", host.root / "etc")
    assert host.sh("test ! -e /etc/app; getent protocols 6")[0].startswith("tcp")


@pytest.mark.parametrize("has_manager", [False, True])
def test_settings_that_people_edit_are_shown_as_they_are_now(host, has_manager):
    if has_manager:
        host.install_with_dpkg()
    assert host.sh("cat /etc/mime.types") == ["packed"]
    paths = ["etc/mime.types", "etc/vim/vimrc", "etc/bash.bashrc", "etc/perl/Net/libnet.cfg",
             "etc/maven/m2.conf", "etc/java-17-openjdk/security/java.security"]
    for text in "edited", "again":
        for path in paths:
            write(host.root / path, text + "\n")
        assert host.sh("cd /; cat " + " ".join(paths)) == [text] * len(paths)


def test_an_empty_directory_for_more_settings_is_there(host):
    host.install_with_dpkg()
    for name in "app/more.d", "DECOY/more.d", "app/DECOY":
        (host.root / "etc" / name).mkdir(parents=True)
    assert host.sh("find /etc -name more.d -o -name DECOY") == ["/etc/app/more.d"]


@pytest.mark.parametrize("trouble", ["read-only", "full", "open to all"])
def test_the_copy_is_kept_in_the_home_if_need_be(host, trouble):
    host.install_with_dpkg()
    spare = f"/var/tmp/cordon-{host.cordon.uid}"
    host.binds += ["--size", "4096"] * (trouble == "full") + ["--tmpfs", "/var/tmp"]
    host.binds += ["--perms", "0777" if trouble == "open to all" else "0700", "--dir", spare]
    host.binds += ["--remount-ro", "/var/tmp"] * (trouble == "read-only")
    assert host.sh("head -1 /etc/app/app.conf") == ["colour = blue"]


@pytest.mark.parametrize("mode", ["rw", "through"])
def test_no_guest_writes_to_the_copy_for_the_next(host, mode):
    host.install_with_dpkg()
    host.sh("for f in /mnt/cordon-*/etc-*/app/app.conf; do echo red > $f; done; touch /mnt/other",
            "-v", f"/var/tmp:/mnt:{mode}")
    assert (host.root / "var/tmp/other").exists()
    assert host.sh("head -1 /etc/app/app.conf") == ["colour = blue"]


def test_changes_to_it_can_be_saved_and_laid_over_it(host):
    host.install_with_dpkg()
    layer = host.root / "layer.tar"
    host.sh("echo red > /etc/app/app.conf; rm /etc/app/to-usr", "-u", "0", "--save-changes", layer)
    assert host.sh("cd /etc/app; cat app.conf conf.d/*; ls", "--layer", layer) == \
        ["red", "from a template", "app.conf", "conf.d", "to-public"]
