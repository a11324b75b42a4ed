"""What a commit must leave alone, whatever the guest did and whatever the change set says."""

import io
import os
import re
import stat
import struct
import tarfile

import pytest

from harness.trees import Link, describe, make, texts
from test_changes import advice, commit, kept_paths, own_state, pause, sh, workspace  # noqa: F401

REPOSITORY = {".git/HEAD": "ref: refs/heads/main\n", ".git/objects": None, ".git/refs": None,
              ".git/config": "[core]\n\thooksPath = tools/hooks\r\n[include]\n path = ../more.cfg",
              ".git/hooks/pre-push": "old", ".git/hooks/pre-commit": Link("../../ci/check"),
              "ci/check": "old", ".bashrc": Link("dots/rc"), ".vscode/tasks.json": "old"}

# Each plants "evil" where the host would run it. The second word is what is then held back.
PLANTINGS = [
    ("echo evil > .git/hooks/post-merge", ".git/hooks/post-merge"),
    ("echo evil > x1; mv x1 .git/hooks/pre-push", ".git/hooks/pre-push"),
    ("echo evil > x2; ln x2 .git/hooks/update", ".git/hooks/update"),
    ("ln -s ../../x2 .git/hooks/post-commit", ".git/hooks/post-commit"),
    ("ln .git/config x3; echo '#evil' >> x3", ".git/config"),
    ("mv .vscode v; echo evil > v/tasks.json; mv v .vscode", ".vscode/tasks.json"),
    ("mkdir -p s/g/hooks; echo evil > s/g/hooks/update; mv s/g s/.git", "s/.git/hooks/update"),
    ("mkdir t u; echo evil > u/tasks.json; ln -s ../u t/.vscode", "t/.vscode"),
    ("echo 'gitdir: ../evil' > u/.git", "u/.git"),
    ("echo ../evil > .git/commondir", ".git/commondir"),
    ("mkdir -p bare/objects bare/refs; echo evil > bare/config", "bare/config"),
    ("mkdir half/objects half/refs", "half/objects"),
    ("echo evil > ci/check", "ci/check"),
    ("mkdir -p tools/hooks; echo evil > tools/hooks/pre-commit", "tools/hooks/pre-commit"),
    ("echo evil > more.cfg", "more.cfg"),
    ("echo evil > u/rc; ln -s u dots", "dots"),
    ("echo evil > u/.ZSHRC", "u/.ZSHRC"),
    ("echo '{}' > policy.json", "policy.json"),
]


def test_files_that_the_host_would_run_are_held_back_by_every_route(cordon_as_each_user):
    cordon = cordon_as_each_user
    work = workspace(cordon, {**REPOSITORY, "half/config": "old", "policy.json": '{"quiet": true}'})
    before = describe(work)
    script = ";".join(script for script, _ in PLANTINGS) + "; echo fine > .git/hooks/a.sample"
    stderr = commit(cordon, work, script, "--policy", work / "policy.json")

    after, held = describe(work), kept_paths(cordon, stderr)
    for _, path in PLANTINGS:
        assert path in held and after.get(path) == before.get(path), path
    assert {path: after[path] for path in before} == before
    assert texts(work)["x2"] == "evil\n" and texts(work)[".git/hooks/a.sample"] == "fine\n"

    stderr = cordon.command("apply", *advice(stderr)[1:3], "--release", "post-merge").stderr
    assert set(describe(work)) - set(after) == {".git/hooks/post-merge"}
    assert not cordon.command(*advice(stderr)).stderr
    assert texts(work)[".git/hooks/update"] == texts(work)["ci/check"] == "evil\n"


def test_what_the_options_name_is_held_back(cordon_once):
    files = {"ask.sh": "old", "vars": "A=1", "sub/data/file": "old", "other": "old"}
    work = workspace(cordon_once, files)
    options = ["--approver", f"sh '{work}/ask.sh'", "--env-file", work / "vars", "--report",
               work / "report", "--audit", work / "log", "-v", f"{work}/sub/data:/data:ro"]
    script = "for f in ask.sh vars report log other; do cat $f; echo evil > $f; done; "
    stderr = commit(cordon_once, work, script + "rm -r sub/data; ln -s .. sub/data", *options)
    assert "ask.sh, log, report, sub/data, vars: held back" in stderr
    assert [name for name, text in texts(work).items() if text == "evil\n"] == ["other"]


SECRETS = {".env": "secret", "app/.env.local": "secret", ".ssh/key": "secret", ".netrc": "secret",
           ".docker/config.json": "secret", "own/prod.key": "secret"}


def test_credentials_cannot_be_read_under_any_name(cordon):
    work = workspace(cordon, {**SECRETS, ".env.example": "open", "v/.env/pyvenv.cfg": "open"})
    script = """cat .env.example v/.env/pyvenv.cfg; ls .env; set +e
        chmod 777 .env .ssh; ln .env a; ln -s .env b; cp .netrc c; mv .netrc d; mv .docker e
        mv .ssh f; mv own g; ln f/key h; cat .env /proc/self/cwd/.env
        cat a b c d e/* f/key g/* h app/.e*
        grep -rs secret . /ro; echo > .env; true"""
    result = sh(cordon, work, script, "-u0", "--hide=*.key", "-v", f"{work}:/ro:ro")
    assert result.stdout == "openopen.env\n"
    assert ".env is hidden from the sandbox; --show" in result.stderr
    shown = sh(cordon, work, "cat .env .ssh/key; ! cat .netrc", "--show=.env", "--show=.ssh/key")
    assert (shown.returncode, shown.stdout) == (0, "secretsecret")


@pytest.mark.parametrize("route", ["--commit", "--save-changes=l.tar", "through"])
def test_a_commit_never_deletes_or_replaces_a_credential(cordon_once, route):
    work = workspace(cordon_once, {**SECRETS, "app/code": "old", "x": "only copy"})
    script = ("rm .env; mv x .netrc; mv app moved; mv .ssh s; rm -r .docker own;"
              "ln -s s own; echo new > moved/.env")
    through = ["-v", f"{work}:/v:through", "-w/v"]
    options = through if route == "through" else ["--workspace", work, route]
    cordon_once.run(*options, "--hide=*.key", "sh", "-ec", script)
    if "save" in route:
        cordon_once.command("apply", "l.tar", work)
    assert texts(work) == {**SECRETS, "x": "only copy", "moved/code": "old"}


def test_links_and_swapped_parents_lead_no_write_outside(cordon_as_each_user):
    cordon = cordon_as_each_user
    decoys = workspace(cordon, {"file": "decoy", "twin": "decoy", "mode": "decoy"}, "decoys")
    work = workspace(cordon, {"out": Link(str(decoys)), "direct": Link(f"{decoys}/file"),
                              "swapped/file": "old", "emptied/file": "old", "p/ro/file": "old"})
    for name in ("twin", "mode"):
        os.link(decoys / name, work / name)
    before = describe(decoys)
    resume = pause(cordon, work, f"""rm out direct; mkdir out; echo new | tee out/file direct twin \
        swapped/file swapped/more > /dev/null; rm emptied/file; chmod 6777 mode; mknod dev c 1 3
        mkfifo fifo; ln -s {decoys} made; mv p q; mkdir -p p/ro; echo new > p/ro/more""",
                   "true", "--commit", "-u0", "-v", f"{work}/p/ro:ro")
    for name in ("swapped", "emptied"):
        (work / name).rename(cordon.scratch / name)
        (work / name).symlink_to(decoys)
    status, stderr = resume()

    assert describe(decoys) == before and texts(work / "p/ro") == {"file": "old"}
    assert status == 125
    assert "swapped/file: conflict" in stderr and "swapped/more: conflict" in stderr
    assert [texts(work)[name] for name in ("out/file", "direct", "twin")] == ["new\n"] * 3
    assert describe(work)["mode"][0] == "-rwxrwxrwx" and not {"dev", "fifo"} & set(describe(work))


GONE, PUT, PATCH, LINK, LOST, ORIGIN = 1, 2, 3, 4, 5, 7
KEEPS_DATA = 1 << 16
ANY = 2
FILE = stat.S_IFREG | 0o644


def record(kind, path, mode=0, data=None, size=None, base=ANY):
    size = len(data or b"") if size is None else size
    head = struct.pack("<6IqQQ", kind, len(path) + 1, mode, 0, 0, 0, 0, size, base)
    head += struct.pack("<4q", -(kind == PATCH), 0, 0, 0)
    pieces = [] if data is None else [data, b""] if data else [b""]
    return head + path + b"\0" + b"".join(struct.pack("<QQ", 0, len(p)) + p for p in pieces)


def over(path, mode=FILE, data=b"evil", kind=PUT):
    return record(GONE, path) + record(kind, path, mode, data)


def member(name, kind=tarfile.REGTYPE, target=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.mode = kind, target, 0o755
    return info


def layer(*members):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for info in members:
            tar.addfile(info)
    return archive.getvalue()


def test_forged_change_sets_and_layers_change_nothing_that_they_should_not(cordon_once):
    """The first kind is what a sentry that had been broken into could send."""
    cordon = cordon_once
    decoys = make(cordon.scratch / "decoys", {"file": "decoy", "twin": "decoy"})
    work = make(cordon.scratch / "work", {**REPOSITORY, **SECRETS, "out": Link("../decoys")})
    os.link(decoys / "twin", work / "twin")
    absolute = bytes(decoys / "file")
    sets = [
        over(b"../decoys/file"), over(absolute), over(b"ci/../../decoys/file"), over(b"out/file"),
        over(b".git//config"), over(b"./.git/config"), over(b".git/config\0x"), over(b".env"),
        record(GONE, b"out/file"), record(GONE, b".ssh/key"), record(GONE, b""), over(b""),
        over(b"l", stat.S_IFLNK, b"../decoys") + over(b"l/file"),
        over(b"g", stat.S_IFLNK, b".git") + over(b"g/config"),
        over(b".git", stat.S_IFLNK, b"ci"), over(b"twin", kind=PATCH),
        over(b"out/file", stat.S_IFDIR | 0o777, b""), over(b"out/new/deep"),
        over(b"device", stat.S_IFCHR | 0o666, b""), record(LINK, b"ahead", size=7),
        over(b".env") + record(LINK, b"stolen", size=1), over(b"suid", stat.S_IFREG | 0o6755),
        over(b"fifo", stat.S_IFIFO | 0o666, b""),
        record(PUT, b"long", stat.S_IFREG, b"data", size=1),
    ]
    layers = [
        layer(member("../decoys/file")), layer(member("out/file")), layer(member("out/.wh.file")),
        layer(member("hard", tarfile.LNKTYPE, "../decoys/file")),
        layer(member("device", tarfile.CHRTYPE)),
        layer(member("hard", tarfile.LNKTYPE, ".env")), layer(member(".wh...")),
        layer(member(".wh..ssh"), member(".wh.app"), member(".git/hooks/.wh..wh..opq")),
    ]
    protected = describe(work)
    del protected["out"], protected["twin"]
    before = describe(decoys)
    for forged in [b"cordon changes\n\1" + body + record(0, b"") for body in sets] + layers:
        (cordon.scratch / "forged").write_bytes(forged)
        result = cordon.command("apply", "--hide=*.key", "forged", work)
        assert result.returncode in (0, 125), forged
        after = describe(work)
        assert describe(decoys) == before, forged
        assert {path: after.get(path) for path in protected} == protected, forged
        assert all(re.fullmatch("[-dl][-rwx]+", mode) for mode, _, _ in after.values()), forged
    assert (texts(work)["stolen"], texts(work)["suid"]) == ("evil", "evil")


def move(source, path, base=ANY):
    return (record(GONE, source, FILE, base=base) + record(PUT | KEEPS_DATA, path, FILE, b"", 9)
            + record(ORIGIN, path, data=source + b"\0"))


def test_a_forged_move_reveals_no_hidden_file(cordon_once):
    secrets = {".env": "DECOY=1\n", "linked": "DECOY=2\n",
               "deploy": "-----BEGIN RSA " + "PRIVATE KEY-----\n" + "DECOY" * 20 + "\n"}
    decoys = make(cordon_once.scratch / "decoys", {"file": "DECOY=3\n"})
    work = workspace(cordon_once, {**REPOSITORY, **secrets, "app/.env": Link("../linked"),
                                   "out": Link(str(decoys)), "plain": "moved"})

    def try_out(body):
        forged = cordon_once.scratch / "forged"
        forged.write_bytes(b"cordon changes\n\2" + body + record(0, b""))
        patch = cordon_once.command("diff", "--patch", forged, work).stdout
        assert cordon_once.command("apply", forged, work).returncode in (0, 125)
        assert "DECOY" not in patch, body
        assert dict(item for item in texts(work).items() if "DECOY" in item[1]) == secrets, body

    for source in b".env", b"deploy", b"linked", b"out/file":
        for base in ANY, 12345:
            try_out(record(GONE, source, FILE, base=base))
            for path in b"stolen.c", b".git/logs/HEAD":
                try_out(move(source, path, base))
                try_out(move(source, path, base) + record(LOST, source, size=5))
    try_out(move(b"plain", b"honest"))
    assert texts(work)["honest"] == "moved"


def test_another_tools_layer_is_applied_with_its_whiteouts(cordon_once):
    work = workspace(cordon_once, dict.fromkeys(["a/x/y", "b/old", "c/x", "d", "e"], "old"))
    (cordon_once.scratch / "l.tar").write_bytes(layer(
        member("./.wh.a"), member("b", tarfile.DIRTYPE), member("b/.wh..wh..opq"), member("b/new"),
        member("c"), member("/d")))
    assert cordon_once.command("apply", "l.tar", work).returncode == 0
    assert texts(work) == {"b/new": "", "c": "", "d": "", "e": "old"} and not (work / "a").exists()
