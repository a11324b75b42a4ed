"""What a commit holds back by rule, what it lets through, and where cordon's own files go."""

import json
import os
import random
import shlex
import subprocess

import pytest

from harness.driver import ROOT
from harness.guide import follow
from harness.trees import Link, describe, make, texts
from test_changes import advice, commit, kept_paths, own_state, sh, workspace  # noqa: F401

HELD = """.newtool .newtool.d/rc sub/.Newtoolrc .github/workflows/ci.yml .vscode/.gitignore
    .gitattributes .env.local keys/id_ed25519 own.pem MISE.toml app/mise.dev.toml lefthook.yaml
    opencode.jsonc AGENTS.md claude.md lib/CLAUDE.md .dockerignore/x .cache/.npmrc
    .gradle/init.gradle node_modules/a/.envrc node_modules/.hooks/install .venv/lib/.dir-locals.el
    .claude/node_modules/x .php_cs.dist""".split()
INERT = """.gitignore web/.prettierignore logs/.gitkeep .env.example .editorconfig .coverage
    obj/.NETCoreApp,Version=v10.0.AssemblyAttributes.cs
    .pytest_cache/.gitignore .ruff_cache/0.1/2 .cache/clangd/index .venv/lib/a.pth .venv/.lock
    env/lib/site-packages/a/.libs/b.so node_modules/.package-lock.json node_modules/a/.github/x.yml
    node_modules/a/.npmrc node_modules/a/AGENTS.md vendor/example.org/a/.travis.yml
    target/debug/.fingerprint/a docs/agents.md Makefile .state.json402917385
    target/debug/.cargo-build-lock""".split()


def writing(paths):
    return f"for f in {' '.join(paths)}; do mkdir -p $(dirname $f); echo new > $f; done"


def links(root):
    return {path for path, (mode, _, _) in describe(root).items() if mode[0] == "l"}


def test_the_page_is_right(cordon_once):
    follow(ROOT / "docs/held.md", cordon_once)


def test_one_line_sums_up_and_its_command_releases(cordon_once):
    cordon = cordon_once
    work = workspace(cordon, {}, ".local/it's work")
    odd = "; touch \"$(printf '.x\\033[2J\\ny')\""
    stderr = commit(cordon, work, writing(HELD + INERT) + odd, "--hide=*.pem")
    assert sorted(texts(work)) == sorted(INERT)
    (line,) = stderr.splitlines()
    assert ".newtool, " in line and "\033" not in line

    path = f"{cordon.stage.directory}:{os.environ['PATH']}"
    pasted = cordon.native("bash", "-c", line.partition("to release: ")[2], env={"PATH": path})
    assert (pasted.returncode, pasted.stderr) == (0, "")
    assert sorted(texts(work)) == sorted([*HELD, *INERT, ".x\033[2J\ny"])


def test_a_live_sandboxs_line_releases_too(cordon_once, start_box):
    cordon, work = cordon_once, workspace(cordon_once, {})
    box = start_box("--workspace", work)
    cordon.command("exec", box, "touch", ".a", ".b", "c")
    (line,) = cordon.command("commit", box).stderr.splitlines()
    assert line.startswith("cordon: .a, .b: held back") and list(texts(work)) == ["c"]
    assert not cordon.command(*shlex.split(line.partition("to release: cordon")[2])).stderr
    assert list(texts(work)) == [".a", ".b", "c"]


def test_a_held_file_can_be_synced_where_all_else_is_written_through(cordon_once):
    work = workspace(cordon_once, {"notes": "old"})
    script = """echo new > .notes.Xq; sync .notes.Xq; mv .notes.Xq notes; sync notes
        mkdir .tool; echo kept > .tool/db; sync .tool/db .tool"""
    result = cordon_once.run("-v", f"{work}:/v:through", "-w/v", "sh", "-ec", script)
    assert result.returncode == 0 and texts(work) == {"notes": "new\n"}, result.stderr
    cordon_once.command(*advice(result.stderr))
    assert texts(work) == {"notes": "new\n", ".tool/db": "kept\n"}


def test_what_another_file_system_would_take_for_a_held_name_is_held(cordon_once):
    held = ["mise.toml.", "mi\u017fe.toml", "mi\u017fe/config.toml", "\u200c.envrc", "GIT~1/config",
            "ru\ufb06-toolchain", "AGENTS\U000e0001.md", "node_modules/a/\ufeff.envrc"]
    plain = ["Stra\u00dfe.txt", "Inc./a", "\u65e5\u672c.txt", "\u2764\ufe0f.txt", "\u200c", "a.~1~",
             "pkg_1.0~1.deb"]
    work = workspace(cordon_once, {})
    commit(cordon_once, work, writing(held + plain))
    assert sorted(texts(work)) == sorted(plain)


def test_many_files_do_not_crowd_out_the_rest(cordon_once):
    work = workspace(cordon_once, {})
    stderr = commit(cordon_once, work, "mkdir .a; seq -f .a/%g 500 | xargs touch .z")
    assert stderr.startswith("cordon: .a/ (500), .z: held back")


def test_removing_and_moving_are_changes(cordon_once):
    files = {".a": "1", ".b": "2", "c": "3", "d/.e": "4", "d/f": "5", ".gitignore": "6"}
    work = workspace(cordon_once, files)
    stderr = commit(cordon_once, work, "rm .a .gitignore; mv .b b; mv c .c; mv d g")
    assert stderr.startswith("cordon: .a, .b, .c, d/.e, g/.e: held") and stderr.count("\n") == 1
    assert texts(work) == {".a": "1", ".b": "2", "b": "2", "c": "3", "d/.e": "4", "g/f": "5"}


@pytest.mark.parametrize("route", ["--commit", "--save-changes=layer"])
def test_apply_holds_what_the_run_held(cordon_once, route):
    files = {"rules.json": "{}", "vars": ""}
    work = workspace(cordon_once, files)
    stderr = sh(cordon_once, work, writing(["rules.json", "own.pem"]) + "; rm vars", route,
                "--hide=*.pem", "--policy", work / "rules.json", "--env-file", work / "vars").stderr
    operands = advice(stderr)[1:3] if route == "--commit" else ["layer", work]
    for _ in range(2):
        stderr = cordon_once.command("apply", *operands).stderr
        assert kept_paths(cordon_once, stderr) == ["own.pem", "rules.json", "vars"]
        operands = advice(stderr)[1:3]
    assert texts(work) == files


@pytest.mark.parametrize("mode", ["rw", "through"])
def test_a_link_far_down_a_large_share_is_found(cordon_once, mode):
    work = workspace(cordon_once, {"big/a/.tool": Link("../../settings"), "settings": "old",
                                   **dict.fromkeys((f"big/{n}" for n in range(6000)), "")})
    stderr = cordon_once.run("-v", f"{work}:/v:{mode}", "-w/v", "sh", "-ec",
                             "echo > first; sync; echo new > settings; sync").stderr
    assert "settings: held back" in stderr and (work / "settings").read_text() == "old"


def test_what_the_hosts_links_and_path_lead_to_is_held(cordon_once):
    work = workspace(cordon_once, {
        "a/b/.envrc": Link("../../env.sh"), "CLAUDE.md": Link("notes"), "bin": None,
        ".config/x/y/rc": Link("../../../dots/rc"), ".gitignore": Link("ignored"),
        ".venv/bin": None})
    script = writing(["env.sh", "notes", "dots/rc", "bin/ls", "ignored", ".venv/bin/tool"])
    sh(cordon_once, work, script, "--commit",
       env={"PATH": f"{work}/bin/:{work}/.venv/bin:{os.environ['PATH']}"})
    assert sorted(texts(work)) == [".venv/bin/tool", "ignored"]


def test_links_that_lead_out_or_to_held_files_are_held(cordon_as_each_user):
    cordon = cordon_as_each_user
    work = workspace(cordon, {"out": Link("/etc"), "a/b/up": Link("../../file"), "file": "",
                              "c/d/up": Link("../../file"), ".env": "secret", ".git/refs": None})
    before = links(work)
    commit(cordon, work, f"""ln -s /etc absolute; ln -s ../x above; ln -s out/passwd by_host
        ln -s absolute/passwd by_set; ln -s /proc/self/cwd/file magic; ln -s a/../file bent
        ln -s .env secret; ln -s .npmrc held; ln -s .git repository; mv a/b/up moved; mv c/d d
        mkdir -p node_modules/p node_modules/.bin bin; ln -s node_modules/p package
        ln -s /etc node_modules/etc; ln -s /usr/bin/python3 bin/python
        ln -s file ok1; ln -s ../ok1 a/ok2; ln -s {work}/a ok3; ln -s missing ok4; ln -s ok5 ok5
        ln -s ../p/cli.js node_modules/.bin/ok6""")
    assert links(work) - before == {"ok1", "a/ok2", "ok3", "ok4", "ok5", "node_modules/.bin/ok6"}
    assert before <= links(work)


def test_a_link_that_loops_can_gain_a_name(cordon_once):
    work = workspace(cordon_once, {"loop": Link("loop/x")})
    assert commit(cordon_once, work, "ln loop twin") == ""
    assert (work / "twin").lstat().st_nlink == 2


@pytest.mark.parametrize("name", [".venv", "env"])
def test_a_new_python_environment_goes_through_quietly(cordon_once, name):
    work = workspace(cordon_once, {})
    assert commit(cordon_once, work, f"python3 -m venv --without-pip {name}") == ""
    prefix = subprocess.check_output([work / name / "bin/python", "-c",
                                      "import sys; print(sys.prefix)"], text=True)
    assert prefix == f"{work / name}\n"


@pytest.mark.parametrize("seed", range(3))
def test_no_series_of_commits_makes_a_link_lead_out(cordon_once, seed):
    chance, work = random.Random(seed), workspace(cordon_once, {})

    def path(names):
        return "/".join(chance.choices(names, k=chance.randint(1, 3)))

    seen = 0
    for _ in range(8):
        steps = [chance.choice([f"mkdir -p {path('abc')}", f"mv -T {path('abc')} {path('abc')}",
                                *[f"ln -sT {path(['a', 'b', '.', '..'])} {path('abc')}"] * 3,
                                f"rm -rf {path('abc')}"]) for _ in range(30)]
        sh(cordon_once, work, "set +e; " + "; ".join(steps) + "; true", "--commit")
        for link in filter(os.path.exists, (work / name for name in links(work))):
            assert link.resolve().is_relative_to(work), link
            seen += 1
    assert seen


@pytest.mark.parametrize("option", ["--report", "--audit", "--save-changes", "--socket", "cp"])
def test_output_follows_no_link_that_a_guest_may_have_made(cordon_once, start_box, option):
    cordon = cordon_once
    decoys = workspace(cordon, {"file": "decoy"}, "decoys")
    work = workspace(cordon, {"last": Link(f"{decoys}/file"), "way": Link(str(decoys)),
                              "dangling": Link(f"{decoys}/new"), "real": None})
    make(cordon.scratch, {"own": Link("work")})
    box = start_box()

    def write(path, *options, cwd=work):
        if option == "cp":
            return cordon.command("cp", f"{box}:/etc/hostname", path, cwd=cwd)
        if option == "--socket":
            result = cordon.command("start", *options, option, path, cwd=cwd)
            cordon.command("stop", path, cwd=cwd)
            return result
        return cordon.run(*options, option, path, "true", cwd=cwd)

    before = describe(decoys)
    for path in ("./last", "./dangling", "way/new", work / "way/file", "../work/way/new"):
        write(path)
    write(work / "last", cwd="/")
    if option != "cp":
        refused = write(cordon.scratch / "own/way/new", "--workspace", work, cwd="/")
        assert refused.returncode == 125 and f"{work}/way is a symbolic link" in refused.stderr
    assert describe(decoys) == before
    assert write(cordon.scratch / "own/real/new", cwd=work / "real").returncode == 0


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
def test_output_may_go_to_a_descriptor(cordon_once, path):
    cordon = cordon_once
    assert json.loads(cordon.output("--report", path, "true", cwd="/"))["outcome"] == "exited"
    with open(cordon.scratch / "layer", "w") as file:
        assert not cordon.run("--save-changes=/dev/fd/1", "touch", "/tmp/x", stdout=file).returncode
    assert cordon.output("--layer=layer", "ls", "/tmp") == "x\n"
