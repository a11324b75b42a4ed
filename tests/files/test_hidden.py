"""Which shared files the guest cannot read, and what it sees in their place. All are decoys."""

import base64
import ctypes
import errno
import io
import json
import os
import re
import struct
import subprocess
import tarfile

import pytest

from harness.trees import Link, describe, make
from test_changes import GIT, advice, commit, own_state, pause, sh, workspace  # noqa: F401

LETTERS = "DECOY" + base64.b64encode(bytes(range(90))).decode()


def armoured(label, between=""):
    return f"-----BEGIN {label}-----\n{between}{LETTERS}\n-----END {label}-----\n"


KEY, CERTIFICATE = armoured("PRIVATE KEY"), armoured("CERTIFICATE").replace("DECOY", "")

SECRET_NAMES = """.env .ENV.Production .env_ci .envrc ci.env .env.bak #.env# .ci.env.swp ci.env~
    a/id_rsa.old a/id_ecdsa_work upload.jks site.pfx tls.KEY chain.pem terraform.tfstate.backup
    prod.auto.tfvars .zsh_history .psql_history .claude.json .codex/auth.json .m2/settings.xml
    .config/gh/hosts.yml .gem/credentials node_modules/a/.env""".split()

SECRET_CONTENTS = {
    "deploy": armoured("OPENSSH PRIVATE KEY"),
    "saved.txt": "\ufeff\r\n" + armoured("RSA PRIVATE KEY").replace("\n", "\r\n"),
    "backup.asc": armoured("PGP PRIVATE KEY BLOCK", "Comment: mine\n\n"),
    "putty": f"PuTTY-User-Key-File-3: ssh-rsa\nPrivate-Lines: 1\n{LETTERS}\n",
    "identity.txt": "# created: today\nAGE-SECRET-KEY-1DECOY\n",
    "project-1234.json": json.dumps({"type": "service_account", "private_key": KEY}, indent=1),
    "misnamed.py": KEY,
    "notes": "The key of the server:\n\n" + KEY,
    "values.yaml": "tls:\n  key: |\n    " + KEY.replace("\n", "\n    "),
    "bundle.crt": CERTIFICATE * 2000 + KEY,
    "node_modules/npm/npmrc": "//registry.test/:_authToken=DECOY\n",
    "mail": "Use this.\n" + f"PuTTY-User-Key-File-2: ssh-rsa\n{LETTERS}\n",
    "cluster": f"users:\n- user:\n    client-key-data: {LETTERS}\n",
    "vendor/deploy": KEY, ".git/stored": "https://me:DECOY@git.test\n",
    "pip.conf": "[global]\nindex-url = https://me:DECOY@index.test/\n",
}

NO_SECRETS = {
    "ca.pem": CERTIFICATE * 2000, "repository.key": armoured("PGP PUBLIC KEY BLOCK"),
    "id_rsa.pub": "ssh-rsa AAAA", "credentials.py": "x", "token.h": "x", "id_rsa_test.go": "x",
    "tls_test.go": f"package tls\nconst key = `{KEY}`", "bin/env": "x", "go/go.env": "x",
    "v/.env/pyvenv.cfg": "x", ".env.example": "x", "secrets/README": "x",
    "manual.txt": "Paste:\n-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----\n" + LETTERS,
    "v/site-packages/certifi/cacert.pem": CERTIFICATE, "node_modules/a/server.key": KEY,
    "node_modules/a/test/.env": "x", "node_modules/npm/.npmrc": "package-lock=false\n",
    "node_modules/b/.npmrc": "//registry.test/:_authToken=${NPM_TOKEN}\n",
    "vendor/a/testdata/tls.key": KEY, "links": "https://example.org:8/@me\n",
    ".git/refs/heads/ci.env": "x", ".git/logs/refs/heads/credentials": "x",
}


def readable(cordon, work, names, *options):
    """Which of them the guest can open, when that is the first thing that it does."""
    script = 'for f; do if true 2>/dev/null < "$f"; then echo "$f"; fi; done'
    return cordon.output("--workspace", work, *options, "sh", "-c", script, "-", *names).split()


def with_identity(script):
    return re.sub(r"(?<!\.)git ", GIT + " ", script)


def texts(root):
    return {path: contents.decode(errors="replace")
            for path, (mode, contents, _) in describe(root).items() if mode[0] == "-"}


def git(cordon, work, script):
    result = cordon.native("sh", "-ec", with_identity(script), cwd=work)
    assert result.returncode == 0, result.stderr
    return result.stdout


def repository(cordon, files):
    work = workspace(cordon, files)
    git(cordon, work, "git init -q; git add -A; git commit -qm first")
    return work


def guest_git(cordon, work, script, *options):
    result = sh(cordon, work, with_identity(script), *options)
    assert result.returncode == 0, result.stderr
    return result


def test_a_file_is_hidden_by_its_name_or_by_what_it_holds(cordon):
    files = {**dict.fromkeys(SECRET_NAMES, "DECOY"), **SECRET_CONTENTS, **NO_SECRETS}
    work = workspace(cordon, files)
    (work / "wide").write_bytes(b"\xff\xfe" + KEY.encode("utf-16-le"))
    (work / "der").write_bytes(b"\x30\x2e\x02\x01\x00" + b"DECOY".ljust(43, b"\0"))
    assert readable(cordon, work, [*files, "der", "wide"]) == list(NO_SECRETS)
    assert readable(cordon, work, files, "--show=**") == list(files)


def test_a_key_is_found_however_late_the_guest_comes_to_it(cordon):
    crowd = {f"crowd/{i}": "x" for i in range(300)}
    work = workspace(cordon, {**crowd, **dict.fromkeys("abcde", KEY)})
    script = """ls -l crowd > /dev/null; set +e; mv a moved; ln b linked; chmod 600 c; rm e
        python3 -c 'import os; os.truncate("d", 99)'; cat moved linked c d; echo new > e"""
    result = sh(cordon, work, script, "--commit")
    assert "DECOY" not in result.stdout and "e: it is hidden" in result.stderr
    assert texts(work) == {**crowd, **dict.fromkeys("abcde", KEY)}


def test_a_file_is_judged_again_when_the_host_changes_it(cordon):
    work = workspace(cordon, {"notes": "nothing yet"})
    resume = pause(cordon, work, "cat notes > /dev/null", "! cat notes")
    (work / "notes").write_text(KEY)
    assert resume()[0] == 0


def test_what_the_guest_makes_is_not_hidden_from_it(cordon_once):
    work = workspace(cordon_once, {f"crowd/{i}": "" for i in range(6000)})
    # With so little memory, the crowd pushes what has been written back out of the name cache.
    script = """printf %s "$0" | tee .env mine > my.key; sync mine my.key; sync; ls -l crowd | wc -l
        cat .env mine my.key; ls"""
    output = cordon_once.output("-m16m", "-v", f"{work}:/v:through", "-w/v", "sh", "-ec", script,
                                KEY)
    assert output == "6001\n" + KEY * 3 + "crowd\nmine\nmy.key\n"
    assert (work / "mine").read_text() == KEY


def test_a_secrets_other_names_are_hidden_in_any_order(cordon):
    targets = ["conf/dev", "far/end", "dots/ssh/config", "dots/docker/config.json", "twin",
               "by/path"]
    work = workspace(cordon, {
        **dict.fromkeys(targets, "DECOY"), "deep/er/.env": Link("../../conf/dev"),
        ".netrc": Link("hop/end"), "hop": Link("far"), ".ssh": Link("dots/ssh"),
        ".docker": Link("dots/docker"), "dots/docker/open": "x", "ca.pem": Link("ca"),
        "ca": CERTIFICATE, ".pgpass": Link(".pgpass"), "x/.npmrc": Link("/nowhere"),
        "x/.pypirc": Link(str(cordon.scratch / "work/by/path"))})
    os.link(work / "twin", work / "deep/.env.local")
    for target in targets:
        assert readable(cordon, work, [target, "ca"]) == ["ca"]
    names = ["deep/er/.env", ".docker/config.json", ".docker/open", "conf/dev"]
    assert readable(cordon, work, names) == [".docker/open"]
    assert readable(cordon, work, names, "--show=.env") == [names[0], *names[2:]]

    commit(cordon, work, "echo new > n; mv n conf/dev; rm twin")
    assert texts(work)["conf/dev"] == texts(work)["twin"] == "DECOY"


def test_a_link_is_found_far_down_a_large_share(cordon_once):
    crowd = {f"crowd/{i}": "" for i in range(2500)}
    work = workspace(cordon_once, {**crowd, "crowd/a/b/.env": Link("../../../dev"), "dev": "DECOY"})
    assert sh(cordon_once, work, "ls -l > /dev/null; ! cat dev").returncode == 0


def test_what_one_share_hides_no_other_shows(cordon_once):
    other = workspace(cordon_once, {"target": "DECOY", "open": "x"}, "other")
    work = workspace(cordon_once, {"sub/a": "DECOY", "sub/b": "DECOY", "sub/open": "x",
                                   "private/in/c": "DECOY", ".env": Link("../other/target")})
    options = ["-v", f"{work}/sub:/s", "-v", f"{work}/private/in:/in", "-v", f"{other}:/o",
               "--hide=/sub/a", "--hide=/s/b", "--hide=private"]
    names = ["/o/target", "/s/a", "sub/b", "/in/c", "/s/open", "/o/open"]
    assert readable(cordon_once, work, names, *options) == ["/s/open", "/o/open"]


def test_a_share_itself_is_not_hidden(cordon_once):
    home = workspace(cordon_once, {".aws/credentials": "a", "tls.key": "b"})
    assert cordon_once.output("-v", f"{home}/.aws:/a:ro", "-v", f"{home}/tls.key:/k:ro",
                              "cat", "/a/credentials", "/k") == "ab"


def test_hide_and_show_reach_the_system_directories(cordon_once):
    work = workspace(cordon_once, {"lib/a": "x"})
    names = ["/usr/bin/env", "/etc/services", "/usr/include/stdio.h", "lib/a"]
    assert readable(cordon_once, work, names) == names
    assert readable(cordon_once, work, names, "--hide=lib") == names[:3]
    options = ["--hide=env", "--hide=/etc/services", "--hide=/usr/include"]
    assert readable(cordon_once, work, names, *options) == names[3:]
    assert readable(cordon_once, work, names, *options, "--show=include/stdio.h") == names[2:]


def test_the_system_directories_hide_by_the_same_rules(cordon_once):
    if subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    files = {"app/.env": "DECOY", "app/test/key": KEY, "app/conf/dev": "DECOY", "app/open": "x",
             "app/.netrc": Link("conf/dev"), "app/.git/config": "[a]\nurl = https://DECOY@h/\n"}
    source = make(cordon_once.scratch / "src", files)
    guest = cordon_once.run_argv("sh", "-c", "cd /usr/src/app; cat conf/dev .env test/key open "
                                 ".git/config")
    result = cordon_once.native("unshare", "-m", "sh", "-ec",
                                'mount --bind "$0" /usr/src; exec "$@"', source, *guest)
    assert result.stdout.split() == ["x[a]", "url", "=", "https://h/"]


def test_a_root_hides_as_the_system_does_and_a_layer_only_what_is_asked(cordon_once):
    cordon_once.env["XDG_CACHE_HOME"] = str(cordon_once.scratch / "cache")
    work = workspace(cordon_once, {"key": KEY, "open": "x"})
    names = [str(work / "key"), str(work / "open")]
    script = 'for f; do if true 2>/dev/null < "$f"; then echo "$f"; fi; done'

    def opened(names, *options):
        return cordon_once.output(*options, "sh", "-c", script, "-", *names).split()
    assert opened(names, "--rootfs=/") == names[1:]
    assert opened(names, "--rootfs=/", "--show=key", "--hide=open") == names[:1]

    with tarfile.open(cordon_once.scratch / "l.tar", "w") as layer:
        layer.add(work, "app")
    assert opened(["/app/key"], "--layer=l.tar") == ["/app/key"]
    assert opened(["/app/key", "/app/open"], "--layer=l.tar", "--hide=/app/key") == ["/app/open"]


def test_programs_that_walk_a_tree_do_not_trip(cordon):
    work = repository(cordon, {"a": "a\n", "sub/c": "c"})
    secrets = {".env": "DECOY", "sub/id_rsa": "DECOY", ".aws/config": "DECOY", "stray": KEY}
    cordon.own(make(work, secrets))
    script = """echo b > b; git status --short; git stash -qu; git stash pop > /dev/null
        git add -A
        git commit -qm b; git ls-files; tar cf /tmp/t .; cp -r . /tmp/c; grep -rlx a .
        rm -r sub; test ! -e sub"""
    result = guest_git(cordon, work, script, "--commit")
    assert result.stdout == "?? b\na\nb\nsub/c\n./a\n"
    assert secrets.items() <= texts(work).items()


CONFIGURATION = """[remote "origin"]\r
\turl = https://me:DECOY@git.test/r\r
\tpushurl = ssh://git@git.test/r
[remote "query"] url = https://git.test:8/r?private_token=DECOY
[url "https://DECOY@git.test/"]
\tinsteadOf = short:
[http "https://git.test/"]
\tExtraHeader = "X-Key: \\
DECOY"
\tproxy = me:DECOY@proxy.test
[credential]
\thelper = "!f() { echo password=DECOY; }; f"
# was https://old:DECOY@git.test/
[include]
\tpath = ../included
"""


def test_git_works_without_the_tokens_in_its_files(cordon):
    work = repository(cordon, {"a": "a\n", ".gitignore": "included\n"})
    url = "https://me:DECOY@git.test/r"
    git(cordon, work, f"git commit -q --allow-empty -m b; GIT_REFLOG_ACTION='pull {url}' "
        "git reset -q HEAD~")
    config = (work / ".git/config").read_text() + CONFIGURATION
    files = {".git/config": config, "included": f'[remote "more"]\nurl = {url}\n',
             ".git/modules/lib/objects/config": f"[a]\nb = {url}", ".git/FETCH_HEAD": f"0\t\t{url}",
             ".git/worktrees/w/config.worktree": "[github]\n\ttoken = DECOY\n"}
    files |= {".git/a.inc": "[HTTP]\n\tEXTRAHEADER = X: DECOY\n",
              ".git/b.inc": "\ufeff[github]\r\n\ttoken = DECOY\r\n"}
    cordon.own(make(work, files))
    script = """git remote -v; git config --get-regexp '^url'; ! grep -r DECOY .; git status -s
        git commit -q --allow-empty -m c"""
    assert guest_git(cordon, work, script, "--commit").stdout.split() == """
        more https://git.test/r (fetch) more https://git.test/r (push)
        origin https://git.test/r (fetch) origin ssh://git@git.test/r (push)
        query https://git.test:8/r (fetch) query https://git.test:8/r (push)
        url.https://git.test/.insteadof short:""".split()
    assert git(cordon, work, "git reflog -2 --format=%gs").startswith(f"commit: c\npull {url}")

    result = guest_git(cordon, work, "git config a.b c; echo >> included", "--commit",
                       "--release=**")
    assert ".git/config: it is hidden" in result.stderr
    assert (work / ".git/config").read_bytes() == config.encode()
    assert (work / "included").read_text() == files["included"]


TRACKED = {".env.test": "PORT=1\n", ".npmrc": "save-exact=true\n", "test/server.key": KEY,
           ".kube/sample": "one\n", "account.json": "{}\n", "crlf.env": "A=1\r\n",
           ".gitattributes": "crlf.env eol=crlf\n"}


def test_the_guest_sees_what_git_has_committed(cordon):
    work = repository(cordon, TRACKED)
    git(cordon, work, "git config include.path ../../outside; echo '[a]' > ../outside")
    mine = {".env.test": "PORT=1\nTOKEN=DECOY\n", ".kube/config": "DECOY",
            "account.json": json.dumps({"private_key": KEY})}
    cordon.own(make(work, mine))
    script = """stat -c %s .env.test; cat .env.test .npmrc .kube/* account.json; git diff
        test -s test/server.key -a -r test/server.key; ! cat .kube/config"""
    assert guest_git(cordon, work, script).stdout == "7\nPORT=1\nsave-exact=true\none\n{}\n"
    git(cordon, work, "git config --unset include.path")
    assert guest_git(cordon, work, "git status --short; wc -c < crlf.env").stdout == "5\n"
    assert readable(cordon, work, [".npmrc", ".env.test"], "--hide=.npmrc") == [".env.test"]


def test_the_hosts_git_still_sees_an_edit_of_the_same_size(cordon_once):
    work = repository(cordon_once, TRACKED)
    (work / ".env.test").write_text("PORT=2\n")
    os.utime(work / ".env.test", (1e9, 1e9))
    result = guest_git(cordon_once, work, "git add -A; git status --short", "--commit")
    assert not result.stdout and ".env.test is shown as git has committed it" in result.stderr
    assert git(cordon_once, work, "git status --short") == " M .env.test\n"


def test_a_log_that_is_written_through_keeps_its_tokens_hidden(cordon_once):
    work = repository(cordon_once, {"a": "a"})
    git(cordon_once, work, "git commit -q --allow-empty -m https://me:DECOY@git.test/r")
    script = with_identity("""f=.git/logs/HEAD; exec 3< $f; git commit -q --allow-empty -m b; sync
        cat - $f <&3; exec 3<&-; git commit -q --allow-empty -m c; sync; cat $f""")
    output = cordon_once.output("-v", f"{work}:/v:through", "-w/v", "sh", "-ec", script)
    assert output.count("commit: https://git.test/r") == output.count("commit: b") == 3
    assert git(cordon_once, work, "git reflog -3 --format=%gs").split()[1::2] == [
        "c", "b", "https://me:DECOY@git.test/r"]


def test_a_linked_worktree_and_a_submodule_have_their_own_commits(cordon_once):
    main = repository(cordon_once, TRACKED)
    git(cordon_once, main, """git worktree add -q ../linked; cd ../linked
        echo LINKED=1 > .env.test; git commit -qam b; echo DECOY >> .env.test
        git -c protocol.file.allow=always submodule -q add ../work sub; echo DECOY > sub/.npmrc""")
    result = sh(cordon_once, main.parent / "linked", "cat .env.test sub/.npmrc")
    assert result.stdout == "LINKED=1\nsave-exact=true\n"


def test_an_open_file_does_not_show_the_users_later_edit(cordon):
    work = repository(cordon, TRACKED)
    resume = pause(cordon, work, "exec 3< .env.test",
                   'test "$(cat .env.test - <&3)" = "PORT=1\nPORT=1"')
    (work / ".env.test").write_text("DECOY=1\n")
    assert resume()[0] == 0


@pytest.mark.parametrize("route", ["commit", "through", "layer"])
def test_the_users_differing_copy_is_never_written_over(cordon_once, route):
    work = repository(cordon_once, TRACKED)
    mine = {".env.test": "DECOY\n", ".npmrc": "DECOY\n", "account.json": KEY}
    make(work, mine)
    options = {"commit": ["--workspace", work, "--commit"],
               "through": [f"-v{work}:/v:through", "-w/v"],
               "layer": ["--workspace", work, "--save-changes=l.tar"]}[route]
    result = cordon_once.run(*options, "--release=**", "sh", "-ec",
                             "echo B=2 >> .env.test; rm .npmrc; echo 1 > n; mv n account.json")
    assert ".env.test" in result.stderr
    if route == "layer":
        assert "DECOY" not in cordon_once.command("diff", "--patch", "l.tar", work).stdout
        cordon_once.command("apply", "--release=**", "l.tar", work)
    assert mine.items() <= texts(work).items()


def test_a_change_to_a_committed_secret_is_held_back(cordon_once):
    work = repository(cordon_once, TRACKED)
    stderr = commit(cordon_once, work, "echo B=2 >> .env.test; echo new > test/server.key")
    assert texts(work)[".env.test"] == "PORT=1\n" and texts(work)["test/server.key"] == "new\n"
    cordon_once.command(*advice(stderr), "--release=.env.test")
    assert texts(work)[".env.test"] == "PORT=1\nB=2\n"


def refuse_landlock():
    """Makes this process's host look as if it had none."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    allow, fail, landlock_create_ruleset = 0x7fff0000, 0x50000, 444
    context = ctypes.c_void_p(seccomp.seccomp_init(allow))
    assert not seccomp.seccomp_rule_add(context, fail | errno.ENOSYS, landlock_create_ruleset, 0)
    assert not seccomp.seccomp_load(context)


@pytest.mark.parametrize("host", [None, refuse_landlock])
def test_no_question_yields_what_is_committed_outside_the_shares(cordon_once, host):
    outside = repository(cordon_once, {".env": "DECOY"})
    share = workspace(cordon_once, {"own/.env": "shared"}, "share")
    git(cordon_once, share, f"""(cd own; git init -q; git add .; git commit -qm a; git gc -q)
        mkdir named linked; echo 'gitdir: {outside}/.git' > named/.git; ln -s {outside} led
        cp -r {outside}/.git linked; git clone -qs {outside} borrowing
        for d in linked/.git/objects/??; do rm -r $d; ln -s {outside}/${{d#*/}} $d; done""")
    trees = [share / name for name in ("named", "linked", "led", "borrowing", "../work")]
    for tree in trees:
        assert git(cordon_once, tree, "git show HEAD:.env") == "DECOY"

    questions = [f"{tree}\0.env\0".encode() for tree in [*trees, share / "own"]]
    answers = cordon_once.native(
        cordon_once.stage.directory / "cordon-git", "committed", share, preexec_fn=host, text=False,
        input=b"".join(struct.pack("I12x", len(strings)) + strings for strings in questions)).stdout
    assert answers == bytes(12) * len(trees) + struct.pack("III", 2, 6, 1) + b"shared"


def test_another_tools_layer_neither_replaces_a_key_nor_shows_it(cordon_once):
    work = workspace(cordon_once, {"deploy": KEY, "open": "old"})
    with tarfile.open(cordon_once.scratch / "l.tar", "w") as layer:
        for name in ("deploy", "open"):
            layer.addfile(tarfile.TarInfo(name), io.BytesIO())
    patch = cordon_once.command("diff", "--patch", "l.tar", work).stdout
    assert "-old" in patch and "DECOY" not in patch
    cordon_once.command("apply", "l.tar", work)
    assert texts(work) == {"deploy": KEY, "open": ""}
