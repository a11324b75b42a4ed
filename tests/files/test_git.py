"""A repository is committed as a repository: what the host's git makes of the result."""

import os
import random
import re
import shlex

import pytest

from harness.live import eventually

WHO = {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER")
       for part, value in (("NAME", "A"), ("EMAIL", "a@example.org"))}
PASS_WHO = [word for name in WHO for word in ("-e", name)]


class Repo:
    """A worktree with the files a, b and d/c in one commit on main."""

    def __init__(self, cordon, init=""):
        self.cordon, self.path = cordon, cordon.scratch / "work"
        cordon.env.update(WHO, XDG_STATE_HOME=str(cordon.scratch / "state"))
        self.path.mkdir()
        cordon.own(self.path)
        self.host(f"git init -qb main {init}; mkdir d; for f in a b d/c; do echo 1 > $f; done;"
                  "git add .; git commit -qm one")

    def host(self, script):
        result = self.cordon.native("sh", "-ec", script, cwd=self.path)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def guest(self, script, *options, meanwhile=None):
        """The host's script runs when the guest's is over, and before anything is written."""
        options = options or ("--workspace", self.path, "--commit")
        process = self.cordon.start(*PASS_WHO, *options, "sh", "-ec",
                                    f"cd {self.path}; ({script}) >&2; echo done; read go")
        assert process.stdout.readline() == "done\n", process.communicate()
        if meanwhile:
            self.host(meanwhile)
        self.said = process.communicate("\n", timeout=60)[1]
        return process.returncode

    def apply(self, *options):
        words = shlex.split(re.findall(r"cordon (apply .*)", self.said)[-1])
        result = self.cordon.command("apply", *options, *words[1:3])
        self.said = result.stderr
        return result.returncode

    def status(self):
        self.host("git fsck --no-dangling --no-progress")
        assert not list(self.path.glob(".git/**/*.lock"))
        return self.host("git status --short")

    def log(self, ref="HEAD"):
        return self.host(f"git log --format=%s {ref} --").split()

    def rescued(self):
        return self.log(re.search(r"refs/cordon/[\w/]+", self.said).group())


@pytest.fixture
def repo(cordon_once):
    return Repo(cordon_once)


COMMIT = "echo 2 > a; git commit -qam two"
LOOK = ("git status --short --branch; git stash list --format=%s | cut -d: -f1; git ls-files -s;"
        "git for-each-ref --format='%(refname) %(tree)'; git log --format=%s; cat a;"
        "git reflog --format=%gs | cut -d: -f1; git config --local -l; git worktree list | wc -l")

ORDINARY = {
    "add": "echo 2 > a; echo n > new; git add a; git add -N new; git rm -q b; git mv d e",
    "branches": f"git checkout -qb tmp_x/y; {COMMIT}; git tag -am t t; git branch -m main trunk",
    "stash": "echo 2 > a; git stash -q; echo 2 > b; git stash -q; echo 3 > a; git stash -q;"
             "git stash drop -q stash@{1}",
    "merge": f"git checkout -qb x; {COMMIT}; git checkout -q main; echo 2 > b; git commit -qam b;"
             "git merge -q --no-edit x; git branch -qd x",
    "unfinished merge": f"git checkout -qb x; {COMMIT}; git checkout -q main; echo 3 > a;"
                        "git commit -qam three; git merge -q x || true",
    "rebase": f"git checkout -qb x; {COMMIT}; git checkout -q main; echo 2 > b; git commit -qam b;"
              "git rebase -q main x",
    "gc": f"{COMMIT}; git branch x; git gc -q --prune=now; git branch -qD x; git status -s",
    "detached": f"git checkout -q --detach; {COMMIT}; git commit -q --amend -m again",
    "worktree": "git worktree add -q w; git worktree add -q v; git -C w rm -q a;"
                "git worktree remove v",
    "nested names": "git branch -m old old/x; git branch -m deep/er deep",
    "upstream": "git checkout -qb x --track main",
}


@pytest.mark.parametrize("how", ["--commit", ":through"])
@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_work_ends_as_it_does_natively(repo, name, how):
    twin = repo.cordon.scratch / "twin"
    repo.host("git branch old; git branch deep/er")
    expected = repo.host(f"cp -a . {twin}; cd {twin}; ({ORDINARY[name]}) >&2; {LOOK}")
    options = ("-v", f"{repo.path}:through", "-w", repo.path, "-q") if how == ":through" else ()
    script = ORDINARY[name].replace(";", "; sync a;") if options else ORDINARY[name]
    assert repo.guest(script, *options) == 0 and "cordon:" not in repo.said, repo.said
    repo.status()
    assert repo.host(LOOK) == expected


@pytest.mark.parametrize("make", ["git init -q n; cd n; echo 1 > a; git add a; git commit -qm one",
                                  "git clone -q . n", "git clone -q --depth 1 file://$PWD n"])
def test_a_new_repository_arrives_whole(repo, make):
    repo.host("git commit -q --allow-empty -m more")
    assert repo.guest(f"{make}; cd {repo.path}/n; {COMMIT}") == 0 and not repo.said, repo.said
    repo.path /= "n"
    assert repo.status() == "" and repo.log()[0] == "two"
    assert repo.guest("echo 3 > a; git commit -qam three") == 0 and not repo.said, repo.said


@pytest.mark.parametrize("guest, host, status, log", [
    (COMMIT, "touch b; git status", "", ["two", "one"]),
    (COMMIT, "echo 2 > b; git add b", "M  b\n", ["two", "one"]),
    (COMMIT, "git gc -q --prune=now; git branch other", "", ["two", "one"]),
    (COMMIT, "git fetch -q . main:copy; git reflog expire --expire=now --all", "", ["two", "one"]),
    ("echo 2 > a; git add a", "echo 2 > b; git commit -qam host", "M  a\n", ["host", "one"]),
    ("touch a; git status -s; git gc -q", "echo 2 > b; git commit -qam host", "", ["host", "one"]),
    (f"git checkout -qb x; {COMMIT}; git checkout -q main", "echo 2 > b; git commit -qam host", "",
     ["host", "one"]),
    (f"{COMMIT}; touch .git/index.lock .git/refs/heads/main.lock", None, "", ["two", "one"]),
])
def test_work_on_both_sides_is_merged(repo, guest, host, status, log):
    assert repo.guest(guest, meanwhile=host) == 0 and not repo.said, repo.said
    assert (repo.status(), repo.log()) == (status, log)


def test_packed_refs_merge_by_name(repo):
    repo.host("for b in p q r; do git branch $b; done; git pack-refs --all")
    assert repo.guest("git branch -qD p; git branch g; git pack-refs --all",
                      meanwhile="git branch -qD q; git branch h; git pack-refs --all") == 0
    assert repo.host("git branch --format='%(refname:short)'").split() == ["g", "h", "main", "r"]


def test_a_new_worktree_is_no_conflict_with_the_hosts_packing(repo):
    assert repo.guest("git worktree add -q w", meanwhile="git pack-refs --all") == 0, repo.said
    assert repo.host("git -C w status --short --branch") == "## w\n"


@pytest.mark.parametrize("packed", ["", "git pack-refs --all"])
@pytest.mark.parametrize("guest, host, status", [
    ("true", "echo 2 > b; git commit -qam host", ""),
    ("true", "echo 2 > b; git commit -qam host; git gc -q", ""),
    ("true", "git checkout -qb other", ""),
    ("true", "echo host > a", " M a\n"),
    ("git checkout -qb x", "echo 2 > b; git commit -qam host", ""),
])
def test_a_clash_writes_nothing_and_keeps_the_commits(repo, packed, guest, host, status):
    repo.host(packed)
    assert repo.guest(f"{guest}; echo 2 > d/c; {COMMIT}", meanwhile=host) == 125, repo.said
    assert repo.status() == status and "two" not in repo.log()
    assert repo.rescued() == ["two", "one"]


def test_what_was_kept_applies_once_the_way_is_clear(repo):
    assert repo.guest(COMMIT, meanwhile="touch .git/index.lock") == 125
    assert "index.lock" in repo.said and repo.log() == ["one"]
    repo.host("rm .git/index.lock")
    assert repo.apply() == 0 and not repo.said, repo.said
    assert (repo.status(), repo.log()) == ("", ["two", "one"])
    assert repo.host("git for-each-ref refs/cordon") == ""


def test_an_unfinished_rebase_is_held_whole(repo):
    repo.host(f"git checkout -qb x; {COMMIT}; git checkout -q main; echo 3 > a; git commit -qam a")
    assert repo.guest("git rebase main x || true") == 0 and "carry it out" in repo.said
    assert repo.status() == "" and "rebas" not in repo.host("git status")
    assert repo.apply("--release", ".git", "--force") == 0, repo.said
    assert repo.status() == "UU a\n" and repo.host("git rebase --abort; cat a") == "2\n"


def test_a_lock_that_a_killed_commit_left_is_taken_over(repo):
    assert repo.guest(COMMIT, meanwhile="sh -c 'echo cordon $$' > .git/index.lock") == 0
    assert (repo.status(), repo.log()) == ("", ["two", "one"])


def test_force_keeps_the_hosts_commit_reachable(repo):
    assert repo.guest(COMMIT, meanwhile="echo 2 > b; git commit -qam host") == 125
    assert repo.apply("--force") == 0, repo.said
    assert (repo.status(), repo.log()) == ("M  b\n", ["two", "one"])
    assert "host" in repo.log("--glob=refs/cordon")


def test_force_does_without_a_staged_version_that_the_host_has_pruned(repo):
    assert repo.guest("echo 2 > a; git add a", meanwhile="echo 3 > a; git add a") == 125
    repo.host("git gc -q --prune=now")
    assert repo.apply("--force") == 0, repo.said
    assert repo.status() == "MM a\n" and repo.host("cat a") == "2\n"


def test_a_repository_that_cannot_be_examined_waits_for_a_release(repo):
    assert repo.guest(f"{COMMIT}; truncate -s 600M .git/MERGE_HEAD") == 125
    assert "could not be examined" in repo.said and repo.log() == ["one"]
    assert repo.apply("--release", ".git") == 0, repo.said
    assert repo.log() == ["two", "one"]


def test_any_user_can_commit(cordon_as_each_user):
    repo = Repo(cordon_as_each_user)
    assert repo.guest(f"{COMMIT}; git gc -q", meanwhile="touch b; git status") == 0, repo.said
    assert (repo.status(), repo.log()) == ("", ["two", "one"])


def test_a_saved_layer_merges_with_a_refreshed_index(repo):
    layer = repo.cordon.scratch / "layer.tar"
    assert repo.guest(COMMIT, "--workspace", repo.path, "--save-changes", layer) == 0
    repo.host("touch b; git status; git pack-refs --all")
    assert repo.cordon.command("apply", layer, repo.path).returncode == 0
    assert (repo.status(), repo.log()) == ("", ["two", "one"])


def test_housekeeping_spares_what_the_guest_cannot_see(repo):
    repo.host("git worktree add -q --detach ../far; cd ../far; echo 2 > a; git commit -qam far;"
              "echo staged > b; git add b; cd -; git worktree add -q ../busy;"
              "echo loose | git hash-object -w --stdin > ../id")
    assert repo.guest("git worktree prune; git reflog expire --expire=now --all;"
                      "git gc -q --prune=now",
                      meanwhile="git tag needed $(cat ../id)") == 0 and not repo.said, repo.said
    assert repo.status() == "" and repo.host("git cat-file -p needed") == "loose\n"
    assert repo.host("git -C ../far status -s; git -C ../far log -1 --format=%s") == "M  b\nfar\n"
    assert repo.guest(f"git worktree prune; git checkout -q busy; {COMMIT}") == 125
    assert repo.host("git -C ../busy status -s") == ""


def test_a_submodule_is_a_repository_of_its_own(repo):
    repo.host("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib s;"
              "git commit -qm sub")
    assert repo.guest(f"cd s; {COMMIT}; cd ..; git commit -qam bump",
                      meanwhile="touch s/b; git -C s status") == 0 and not repo.said, repo.said
    assert repo.status() == ""
    assert repo.guest("git submodule -q deinit s; rm -rf .git/modules") == 0
    assert repo.host("git --git-dir=.git/modules/s log -1 --format=%s") == "two\n"


def test_a_push_to_a_bare_repository(repo):
    bare = repo.cordon.scratch / "bare.git"
    repo.host(f"git clone -q --bare . {bare}")
    options = ("--workspace", repo.path, "--commit", "-v", f"{bare}:rw")
    assert repo.guest(f"{COMMIT}; git push -q {bare} main", *options,
                      meanwhile=f"git -C {bare} branch h; git -C {bare} gc -q") == 0, repo.said
    assert repo.host(f"cd {bare}; git fsck; git log --format=%s main").split() == ["two", "one"]


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("host, status, log", [
    ("touch b; git status", "", ["two", "one"]),
    ("echo host > a", " M a\n", ["one"]),
    ("echo 2 > b; git commit -qam host", "", ["host", "one"]),
])
def test_a_linked_worktree_goes_with_its_repository(repo, live, host, status, log):
    repo.host("git worktree add -q ../tree")
    repo.path, cordon = repo.cordon.scratch / "tree", repo.cordon
    script = f"echo 2 > d/c; {COMMIT}"
    if live:
        name = f"git-{os.getpid()}"
        assert not cordon.command("start", "--name", name, *PASS_WHO, "--workspace",
                                  repo.path).returncode
        try:
            assert cordon.command("exec", name, "sh", "-ec", script).returncode == 0
            repo.host(host)
            code = cordon.command("commit", name).returncode
            assert cordon.command("exec", name, "git", "fsck").returncode == 0
        finally:
            cordon.command("stop", name)
    else:
        code = repo.guest(script, meanwhile=host)
    assert (code, repo.status(), repo.log()) == (0 if "two" in log else 125, status, log)


BLOB = "$(echo evil | git hash-object -w --stdin)"


@pytest.mark.parametrize("script, named", [
    (f"git update-index --add --cacheinfo 100644,{BLOB},.envrc", ".envrc"),
    (f"git update-index --add --cacheinfo 100644,{BLOB},.env", ".env, which is hidden"),
    ("git checkout -qb x; echo evil > .envrc; git add .envrc; git commit -qm evil;"
     "git rm -q .envrc; git commit -qm clean; git checkout -q main", ".envrc"),
    ("echo evil > .envrc; git add .envrc; git stash -q; echo 2 > b; git stash -q", ".envrc"),
    (f"git update-index --add --cacheinfo 100644,{BLOB},bare/HEAD", "bare/HEAD"),
    ("ln -s /etc out; git add out; rm out", "out"),
    ("git update-index --assume-unchanged a", "hide changes to a"),
    ("git update-index --skip-worktree a", "hide changes to a"),
    (f"git replace $(git rev-parse :a) {BLOB}; git pack-refs --all; git add a", "one object for"),
    ("git rev-parse HEAD > .git/shallow; git add a", "history short"),
])
def test_what_would_smuggle_or_blind_is_held_with_the_rest(repo, script, named):
    repo.host("echo KEY=decoy > .env; echo .env > .git/info/exclude")
    layer = repo.cordon.scratch / "layer.tar"
    script = f"{script}; echo 2 > a; echo 2 > b; git add b"
    assert repo.guest(script, "--workspace", repo.path, "--save-changes", layer) == 0
    assert named in repo.cordon.command("diff", "--patch", layer, repo.path).stdout
    repo.said = repo.cordon.command("apply", layer, repo.path).stderr
    for _ in range(2):
        assert named in repo.said and repo.status() == "", repo.said
        assert repo.host("git for-each-ref refs/heads refs/stash refs/replace").count("\n") == 1
        repo.apply()
    assert repo.apply("--release", "**", "--show", ".env") == 0 and not repo.said, repo.said
    assert "M  b" in repo.status()


@pytest.mark.parametrize("path", ["info/exclude", "info/attributes", "info/sparse-checkout",
                                  "info/grafts", "objects/info/alternates", "config.worktree",
                                  "remotes/origin", "something-new"])
def test_a_file_that_git_may_obey_is_held(repo, path):
    before = repo.host(f"cat .git/{path} || true")
    assert repo.guest(f"{COMMIT}; cd .git; mkdir -p $(dirname {path}); echo x >> {path}") == 0
    assert f".git/{path}" in repo.said and repo.host(f"cat .git/{path} || true") == before
    assert repo.log() == ["two", "one"]


@pytest.mark.parametrize("through", [False, True])
def test_stat_data_cannot_hide_a_change(repo, through):
    options = ("-v", f"{repo.path}:through") if through else ()
    repo.host("git config core.checkStat minimal; git config core.trustctime false")
    assert repo.guest("echo 2 > b; touch -d 2001-01-01 b; git add b; echo 3 > b;"
                      "touch -d 2001-01-01 b; git update-index --untracked-cache", *options) == 0
    assert repo.status() == "MM b\n" and b"UNTR" not in (repo.path / ".git/index").read_bytes()


def test_an_object_cannot_pass_for_another(repo):
    place = "place() { echo .git/objects/$(echo $1 | sed 's,..,&/,'); };"
    forge = f"f=$(place $(git rev-parse :a)); mkdir -p ${{f%/*}}; cp -f $(place {BLOB}) $f"
    assert repo.guest(place + forge) == 0
    repo.host("git gc -q --prune=now")
    assert repo.guest(place + forge) == 0 and "match its name" in repo.said
    assert repo.status() == "" and repo.host("git show :a") == "1\n"


def test_held_files_that_a_commit_leaves_as_they_are_do_not_hold_it(repo):
    repo.host("echo 1 > .envrc; git add .envrc; git commit -qm envrc; echo 1 > .exrc")
    assert repo.guest("echo 2 > a; git add -A; git commit -qm two") == 0 and not repo.said
    assert repo.guest("echo 3 > a; git commit -qam three; echo 2 > .envrc") == 0
    assert repo.status() == "" and repo.log()[0] == "three"


@pytest.mark.parametrize("version", [2, 4, "unhashed"])
def test_an_index_keeps_its_version(repo, version):
    repo.host(f"mkdir {'x' * 200}; touch {'x' * 200}/f z; git add .; git commit -qm long")
    unhash = "truncate -s -20 .git/index; truncate -s +20 .git/index"
    repo.host(unhash if version == "unhashed" else f"git update-index --index-version {version}")
    assert repo.guest(f"{COMMIT}; {unhash}") == 0 and not repo.said, repo.said
    assert repo.status() == ""
    assert (repo.path / ".git/index").read_bytes()[7] == (4 if version == 4 else 2)


@pytest.mark.parametrize("init, setup", [("--object-format=sha256", ""),
                                         ("", "git update-index --split-index")])
def test_what_libgit2_cannot_read_waits_for_a_release(cordon_once, init, setup):
    repo = Repo(cordon_once, init)
    repo.host(setup)
    assert repo.guest("touch a; git status; echo 2 > b; git branch x") == 0
    assert repo.status() == " M b\n" and repo.log("x") == ["one"]
    assert repo.guest(COMMIT) == 0 and "cannot read this kind" in repo.said
    assert repo.status() == " M b\n" and repo.rescued() == ["two", "one"]
    assert repo.apply("--release", ".git", "--force") == 0, repo.said
    assert (repo.status(), repo.log()) == ("", ["two", "one"])


@pytest.mark.parametrize("setup, environment", [
    ("git config alias.x '!cd d && sh \"./run\" README'", {}),
    ("git config diff.x.textconv '$(git rev-parse --show-toplevel)/d/run -x'", {}),
    ("git config credential.https://example.org.helper \"$PWD/d/run\"", {}),
    ("git config includeIf.onbranch:never.path ../d/run", {}),
    ("git config include.path more; git config -f .git/more merge.x.driver './d/run %A'", {}),
    ("mkdir -p ../xdg/git; git config -f ../xdg/git/config core.sshCommand d/run",
     {"XDG_CONFIG_HOME": "{scratch}/xdg"}),
    ("git config -f ../system core.pager d/run", {"GIT_CONFIG_SYSTEM": "{scratch}/system"}),
    ("", {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.editor",
          "GIT_CONFIG_VALUE_0": "d/run"}),
    ("", {"GIT_CONFIG_PARAMETERS": "'user.name'='x' 'gpg.program'='d/run'"}),
    ("git init -q n; git -C n config core.fsmonitor ../d/run", {}),
])
@pytest.mark.parametrize("share", [".", "d"])
def test_programs_that_the_configuration_names_are_held(repo, setup, environment, share):
    if share == "d" and "git init" in setup:
        setup = "git init -q d/n; git -C d/n config core.fsmonitor ../run"
    repo.host(setup)
    repo.cordon.env.update({name: value.format(scratch=repo.cordon.scratch)
                            for name, value in environment.items()})
    assert repo.guest("echo evil > d/run; echo 2 > d/c", "--workspace", repo.path / share,
                      "--commit") == 0
    assert "run: held back" in repo.said and not (repo.path / "d/run").exists()
    assert (repo.path / "d/c").read_text() == "2\n"


@pytest.mark.parametrize("setting", ["core.pager evil", "remote.origin.url https://example.org/x",
                                     "branch.main.remote https://example.org/x"])
def test_settings_with_consequences_are_held(repo, setting):
    assert repo.guest(f"git config {setting}") == 0 and ".git/config: held back" in repo.said
    assert setting.split()[1] not in (repo.path / ".git/config").read_text()


# Each leaves the index as HEAD has it. F is a file of the side's own, and N a new word.
STEPS = ["echo N > F; git add F; git commit -qm N"] * 4 + [
    "git checkout -qb N", "git checkout -q main", "git branch N", "git tag N", "git gc -q",
    "git gc -q --prune=now", "git pack-refs --all", "touch a; git status -s", "git repack -qad",
    "git reflog expire --expire=now --all", "git checkout -q --detach; git checkout -q -",
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("GIT_SEEDS", 12))))
def test_any_interleaving_loses_no_commit_and_stages_nothing(repo, seed):
    dice, words = random.Random(seed), []

    def steps(side, count):
        script = []
        for step in dice.choices(STEPS, k=count):
            word = f"{side}{len(words)}-{dice.randrange(10**6)}"
            words.append(word if "commit" in step else None)
            script.append(re.sub(r"\bF\b", side, re.sub(r"\bN\b", word, step)))
        return "; ".join(script)

    repo.host(steps("before", 2))
    guest, host = steps("guest", dice.randint(1, 5)), steps("host", dice.randint(1, 3))
    code = repo.guest(guest, meanwhile=host)
    story = f"{guest}\n{host}\n{repo.said}"
    assert code == 0 or (code == 125 and re.search("commit|checkout", host)), story
    assert repo.status() == "", story
    assert set(filter(None, words)) <= set(repo.log("--all")), story


@pytest.fixture
def box(repo):
    """Starts a live sandbox on the repository, and gives a function that runs a script in it."""
    cordon = repo.cordon
    cordon.env["CORDON_RUNTIME_DIR"] = str(cordon.scratch / "run")

    def run(script):
        result = cordon.command("exec", "box", "sh", "-ec", script)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def start():
        assert cordon.command("start", "--name=box", f"--die-with={os.getpid()}", *PASS_WHO,
                              "--workspace", repo.path).returncode == 0
        return run
    yield start
    cordon.command("stop", "box")


def await_hosts_commit(repo, run):
    head = repo.host("git rev-parse HEAD")
    eventually(lambda: run("git rev-parse HEAD") == head)
    eventually(lambda: not run("git diff --name-only; git ls-files --others"))


LOOKS, STAGES = "touch a; git status -s", "echo 2 > a; git add a; git rm -qr d"
REFILLS = "git gc -q; mkdir /tmp/o; seq 400 | split -l1 - /tmp/o/; git hash-object -w /tmp/o/*"


@pytest.mark.parametrize("setup, before", [
    ("true", LOOKS), ("true", STAGES), ("git update-index --index-version 4", STAGES),
    ("true", "git gc -q"), ("git checkout -qb x/y", "git gc -q"), ("git gc -q", "git gc -q"),
    ("git checkout -qb x/y", REFILLS), ("git worktree add -q ../linked", f"{LOOKS}; git gc -q")])
def test_the_guests_git_sees_what_the_hosts_does_next(repo, box, setup, before):
    repo.host("for n in $(seq 40); do echo $n > n$n; done; git add .; git commit -qm many;"
              f"{setup}")
    if "linked" in setup:
        repo.path = repo.path.with_name("linked")
    run = box()
    run(before)
    for word in "first", "second":
        repo.host(f"for n in $(seq 40); do echo {word}$n > n$n; done; echo {word} > {word};"
                  f"git rm -q --ignore-unmatch b; git add .; git commit -qm {word}")
        await_hosts_commit(repo, run)
        staged = "M  a\nD  d/c\n" if before == STAGES else ""
        assert run("git fsck --no-dangling; git status -s") == staged
    run("echo 1 > last; git add last; git commit -qm last")
    result = repo.cordon.command("commit", "box")
    assert (result.returncode, result.stderr) == (0, "")
    assert repo.status() == "" and repo.log() == ["last", "second", "first", "many", "one"]


def test_a_packed_commit_of_the_guests_is_not_overshadowed(repo, box):
    run = box()
    run(f"{COMMIT}; git gc -q")
    repo.host("echo 2 > b; git commit -qam host")
    eventually(lambda: run("cat b") == "2\n")
    assert run("git log --format=%s").split() == ["two", "one"]
    result = repo.cordon.command("commit", "box")
    repo.said = result.stderr
    assert result.returncode == 125 and repo.rescued() == ["two", "one"]


@pytest.mark.parametrize("before, after", [
    ("sed -i s/^1$/guest/ a", "git commit -qam guest"),
    ("touch a; git status -s; exec 3< .git/index; sleep 600 >&- 2>&- &",
     "git commit -qm guest --allow-empty")], ids=["file", "index"])
def test_a_commit_that_would_undo_the_hosts_is_a_conflict(repo, box, before, after):
    repo.host("seq 9 > a; git commit -qam lines")
    run = box()
    run(before)
    head = repo.host("sed -i s/9/host/ a; git commit -qam host; git rev-parse HEAD")
    eventually(lambda: run("git rev-parse HEAD") == head)
    run(after)
    result = repo.cordon.command("commit", "box")
    assert result.returncode == 125 and "undo the host's commit to a" in result.stderr
    assert repo.status() == "" and repo.log()[0] == "host"


def test_no_ref_is_made_to_a_history_that_the_host_has_pruned(repo):
    repo.host(f"git checkout -qb x; {COMMIT}; git checkout -q main")
    prune = "git branch -qD x; git reflog expire --expire=now --all; git gc -q --prune=now"
    assert repo.guest("git merge -q x; echo 2 > b; git commit -qam b", meanwhile=prune) == 125
    assert repo.status() == "" and repo.log("--all") == ["one"]


def test_a_pack_whose_index_was_written_first_is_finished(repo):
    assert repo.guest(f"{COMMIT}; git gc -q; cp .git/objects/pack/*.idx .", "-v", repo.path) == 0
    twin = repo.cordon.scratch / "twin"
    kept = shlex.split(re.findall(r"cordon (apply .*)", repo.said)[-1])[1]
    repo.host(f"cp -a . {twin}; cp {kept} ../copy")
    repo.cordon.command("apply", "copy", twin)  # only to get at the pack's index
    repo.host(f"cp {twin}/*.idx .git/objects/pack")
    assert repo.apply() == 0, repo.said
    repo.host("rm ./*.idx")
    assert repo.status() == "" and repo.log() == ["two", "one"]
