"""--host-tools, on installations that each test builds in a home of its own."""

import os
import pwd
import shutil
import subprocess

import pytest

SYSTEM = "/usr/sbin:/usr/bin:/sbin:/bin"
PYTHON = os.path.realpath("/usr/bin/python3")
PYTHON_LIB = f"lib/{os.path.basename(PYTHON)}"
DECOYS = [".ssh/config", "Documents/taxes.txt", ".config/app/state", ".local/share/app/state",
          "notes.txt"]
HELLO = '#include <stdio.h>\nint main(void) { puts("built"); }\n'


class Machine:
    """A developer's home, with decoys in it, and a project beside it."""

    def __init__(self, cordon):
        self.cordon = cordon
        self.home = cordon.scratch / "home"
        self.project = cordon.scratch / "project"
        self.project.mkdir()
        for name in DECOYS:
            self.write(name, "DECOY\n")

    def write(self, name, text, mode=0o644):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def script(self, name, body):
        return self.write(name, f"#!/bin/sh\n{body}\n", 0o755)

    def link(self, name, target):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)

    def python(self, prefix):
        """An installation that Python takes for its own prefix."""
        program = self.write(f"{prefix}/bin/python3", "", 0o755)
        shutil.copy(PYTHON, program)
        self.link(f"{prefix}/bin/python", "python3")
        for name in os.listdir(f"/usr/{PYTHON_LIB}"):
            self.link(f"{prefix}/{PYTHON_LIB}/{name}", f"/usr/{PYTHON_LIB}/{name}")
        return program

    def venv(self, python, path):
        subprocess.run([python, "-m", "venv", "--without-pip", path], check=True)

    def command(self, path, *args, env={}, cwd=None):
        """`path` is what comes before the system's directories in PATH."""
        self.cordon.own(self.cordon.scratch)
        entries = [str(entry).replace("~", str(self.home)) for entry in path]
        env = {"HOME": str(self.home), "PATH": ":".join([*entries, SYSTEM]),
               **{name: str(value) for name, value in env.items()}}
        return self.cordon.command(*args, env=env, cwd=cwd or self.project)

    def sh(self, path, script, *options, **more):
        """What a script prints under --host-tools. It ends by looking for any decoy."""
        search = f"; grep -Rs DECOY {self.cordon.scratch} --exclude-dir='python3*' || true"
        result = self.command(path, "run", "--host-tools", "--workspace", self.project, *options,
                              "/bin/sh", "-ec", script + search, **more)
        assert result.returncode == 0, result.stderr
        assert "DECOY" not in result.stdout
        return result.stdout.splitlines()

    def shared(self, path, *options, **more):
        listing = self.command(path, "tools", *options, **more).stdout.split("\n\n")[0]
        paths = [line.split()[0] for line in listing.splitlines()[1:]]
        return [os.path.relpath(path, self.home) for path in paths
                if path.startswith(str(self.cordon.scratch))]


@pytest.fixture
def machine(cordon_as_each_user):
    return Machine(cordon_as_each_user)


@pytest.fixture
def one_machine(cordon_once):
    return Machine(cordon_once)


def test_a_decoy_would_be_found(one_machine):
    with pytest.raises(AssertionError, match="DECOY"):
        one_machine.sh([], "true", "-v", f"{one_machine.home}/Documents:ro")


def test_a_pyenv_shim_builds_and_rehashes(machine):
    root = machine.home / ".pyenv"
    machine.python(".pyenv/versions/3.11.9")
    machine.script(".pyenv/libexec/pyenv", f'exec {root}/versions/$PYENV_VERSION/bin/"$@"')
    machine.script(".pyenv/shims/python", f'exec "{root}/libexec/pyenv" python "$@"')
    (machine.project / "app.py").write_text("import sys; print(sys.prefix)")
    script = """python -m zipapp . -m app:sys.exit -o /tmp/app.pyz; python /tmp/app.pyz
        touch $PYENV_ROOT/shims/new; touch $PYENV_ROOT/version || echo refused"""
    env = {"PYENV_ROOT": root, "PYENV_VERSION": "3.11.9"}
    assert machine.sh(["~/.pyenv/shims"], script, env=env) == [f"{root}/versions/3.11.9", "refused"]
    assert os.listdir(root / "shims") == ["python"]


@pytest.mark.parametrize("moved", [False, True])
def test_a_rustup_proxy_builds_and_has_a_registry(machine, moved):
    rustup, cargo = (f".local/share/{name}" if moved else f".{name}"
                     for name in ("rustup", "cargo"))
    machine.script(f"{cargo}/bin/rustup",
                   'exec "${RUSTUP_HOME:-$HOME/.rustup}/toolchains/stable/bin/${0##*/}" "$@"')
    machine.link(f"{cargo}/bin/cargo", "rustup")
    machine.write(f"{cargo}/credentials.toml", 'token = "DECOY"\n')
    machine.script(f"{rustup}/toolchains/stable/bin/cargo",
                   'mkdir "${CARGO_HOME:-$HOME/.cargo}/registry" && cc main.c -o main')
    (machine.project / "main.c").write_text(HELLO)
    env = {"RUSTUP_HOME": machine.home / rustup, "CARGO_HOME": machine.home / cargo}
    assert machine.sh([f"~/{cargo}/bin"], "cargo build; ./main",
                      env=env if moved else {}) == ["built"]


def test_a_conda_environment_builds_without_its_tokens(machine):
    name = "miniforge3/envs/work"
    machine.python(name)
    machine.write(f"{name}/conda-meta/python.json", "{}")
    machine.write(f"{name}/sysroot/hello.c", HELLO)
    machine.script(f"{name}/bin/conda-cc", 'exec cc "$CONDA_PREFIX/sysroot/hello.c" "$@"')
    machine.write(f"{name}/.condarc", "channels:\n  - https://conda.test/t/DECOY-1234/private\n")
    machine.write(f"{name}/conda-meta/state", '{"env_vars": {"SERVICE_API_KEY": "DECOY-1234"}}')
    machine.write(f"{name}/etc/conda/activate.d/own.sh", "export DB_PASSWORD='DECOY-1234'\n")
    machine.write(f"{name}/etc/conda/activate.d/cc.sh", "export CC=conda-cc\n")
    machine.write("miniforge3/envs/other/data", "DECOY\n")
    script = """$CC -o main; ./main; python -c 'import sys; print(sys.prefix)'
        ls $CONDA_PREFIX/etc/conda/activate.d"""
    env = {"CONDA_PREFIX": machine.home / name, "CC": "conda-cc"}
    assert machine.sh([f"~/{name}/bin"], script, env=env) == \
        ["built", str(machine.home / name), "cc.sh"]


@pytest.mark.parametrize("place, active", [("project/.venv", True), ("project/.venv", False),
                                           ("home/.virtualenvs/app", True)])
def test_a_venv_finds_its_python(machine, place, active):
    uv = ".local/share/uv/python"
    machine.python(f"{uv}/cpython-3.11.9")
    machine.link(f"{uv}/cpython-3.11", "cpython-3.11.9")
    venv = machine.cordon.scratch / place
    machine.venv(machine.home / uv / "cpython-3.11/bin/python3", venv)
    (venv / PYTHON_LIB / "site-packages/library.py").write_text("import sys; print(sys.prefix)")
    (machine.project / "app.py").write_text("import library")
    python = "python" if active else ".venv/bin/python"
    script = f"{python} -m compileall -qb app.py; {python} app.pyc; echo $VIRTUAL_ENV"
    env = {"VIRTUAL_ENV": venv} if active else {}
    assert machine.sh([venv / "bin"] * active, script, env=env) == [str(venv), str(venv) * active]


@pytest.mark.parametrize("prefix", [".npm-global", ".local", ".nvm/versions/node/v22.1.0"])
def test_a_program_from_npm_finds_its_dependencies(machine, prefix):
    machine.script(f"{prefix}/lib/node_modules/tool/cli.js",
                   'cat "$(dirname "$(readlink -f "$0")")/../other/test/key.pem"')
    machine.write(f"{prefix}/lib/node_modules/other/test/key.pem", "a fixture\n")
    machine.write(f"{prefix}/etc/npmrc", "//registry.test/:_authToken=DECOY\n")
    machine.link(f"{prefix}/bin/tool", "../lib/node_modules/tool/cli.js")
    assert machine.sh([f"~/{prefix}/bin"], "tool") == ["a fixture"]
    result = machine.command([f"~/{prefix}/bin"], "run", "--host-tools", "tool")
    assert result.stdout == "a fixture\n"


def test_links_interpreters_and_wrappers_are_followed(machine):
    pipx = ".local/share/pipx/venvs/black"
    machine.venv(machine.python(".pyenv/versions/3.11.9"), machine.home / pipx)
    machine.write(f"{pipx}/bin/black", f"#!{machine.home}/{pipx}/bin/python\nprint('black')", 0o755)
    machine.link(".local/bin/black", machine.home / pipx / "bin/black")
    machine.write("bin/snake", f"#!{machine.python('pythons/own')}\nprint('snake')", 0o755)
    machine.script("my apps/run", "echo wrapped")
    machine.write("my apps/beside", "DECOY\n")
    machine.script("bin/wrapper", 'exec "$HOME/my apps/run" "$@"')
    machine.script("Documents/linked", "echo linked")
    machine.link("bin/linked", "../Documents/linked")
    machine.script(".sdkman/candidates/maven/3.9.6/bin/mvn", 'cat "${0%/*}/../conf/name"')
    machine.write(".sdkman/candidates/maven/3.9.6/conf/name", "maven\n")
    machine.link(".sdkman/candidates/maven/current", "3.9.6")
    path = ["~/bin", "~/.local/bin", "~/.sdkman/candidates/maven/current/bin"]
    assert machine.sh(path, "black; snake; wrapper; linked; mvn") == \
        ["black", "snake", "wrapped", "linked", "maven"]


@pytest.mark.parametrize("files, entry, shared", [
    (["go/bin/gopls", "go/src/private/main.go"], "go/bin", ["go/bin"]),
    (["sdk/go/bin/go", "sdk/go/pkg/tool/compile"], "sdk/go/bin", ["sdk/go"]),
    ([".linuxbrew/bin/brew", ".linuxbrew/Cellar/jq/jq"], ".linuxbrew/bin", [".linuxbrew"]),
    ([".asdf/shims/node", ".asdf/installs/node/x"], ".asdf/shims", [".asdf"]),
    (["app/bin/run", "app/lib/run.rb", "app/shims/x", "app/data"], "app/bin",
     ["app/bin", "app/lib"]),
    (["bin/x", "lib/x", "share/x"], "bin", ["bin"]),
    ([".local/bin/mise", ".local/lib/x", ".local/share/mise/installs/x",
      ".config/mise/config.toml"], ".local/bin",
     [".config/mise/config.toml", ".local/bin", ".local/lib", ".local/share/mise"]),
    ([".config/yarn/node_modules/.bin/x"], ".config/yarn/node_modules/.bin",
     [".config/yarn/node_modules"]),
    (["bin/x", "pyvenv.cfg", "conda-meta/x"], "bin", ["bin"]),
])
def test_how_much_of_an_installation_is_shared(one_machine, files, entry, shared):
    for name in files:
        one_machine.script(name, "")
    assert one_machine.shared([f"~/{entry}"]) == shared


def test_no_path_shares_the_home(machine):
    machine.script("bin/tool", "echo ran")
    machine.script(".ssh/rc", "echo DECOY")
    machine.link("everything", ".")
    for number, target in enumerate(["..", "../.ssh", "../.ssh/rc", "../Documents", "../notes.txt",
                                     "/", "loop", "absent"]):
        machine.link(f"bin/{target if target == 'loop' else number}", target)
    path = ["~", "~/", "~/..", "/", ".", "", "..", "../home", "~/.config", "~/.local", "/tmp",
            "~/.local/share", "~/.ssh", "~/Documents", "~/everything", "~/bin/..", "~/bin"]
    assert machine.shared(path) == ["bin"]
    assert machine.shared(["~/.config", "~/.local", "~/.local/share"], env={"HOME": "/"}) == []
    script = f"tool; ! cat {' '.join(f'~/{name}' for name in DECOYS)}; ls -A ~"
    result = machine.command(path, "run", "--host-tools", "sh", "-c", script, cwd=machine.home,
                             env={"JAVA_HOME": machine.home, "LD_LIBRARY_PATH": machine.home})
    assert result.stdout == "ran\nbin\n"
    assert f"leaves out {machine.home}/.ssh, which holds credentials" in result.stderr


@pytest.mark.parametrize("options", [["--workspace", "."], []])
def test_a_strangers_links_share_nothing(one_machine, options):
    machine, project = one_machine, one_machine.project
    private = machine.script("Documents/work/bin/python3", "echo DECOY")
    machine.write("Documents/work/lib/data", "DECOY\n")
    machine.link(project / "node_modules/.bin/tool", private)
    machine.link(project / "tools/bin", private.parent)
    machine.link(project / "other/bin/link", private)
    machine.link(project / "other/lib", private.parents[1])
    machine.write(project / "other/bin/wrapper", f"#!{private}\nexec {private}\n", 0o755)
    machine.write(project / ".venv/pyvenv.cfg", f"home = {private.parent}\n")
    machine.link(project / ".venv/bin/python", private)
    machine.link(project / "venv", machine.home / ".ssh")
    machine.link("bin/through", project / "other/bin/link")
    path = [project / name for name in ("node_modules/.bin", "tools/bin", "other/bin", ".venv/bin")]
    env = {"VIRTUAL_ENV": project / "venv", "CONDA_PREFIX": project / "other/lib"}
    for program in "tool", "wrapper", "other/bin/link":
        shared = machine.shared([*path, "~/bin"], *options, program, env=env)
        assert [name for name in shared if not name.startswith("../project")] == ["bin"]
    assert machine.sh([*path, "~/bin"], "! tool; ! wrapper; ! through", env=env) == []


def test_the_repository_around_the_workspace_is_a_strangers_too(one_machine):
    machine, top = one_machine, one_machine.project
    private = machine.script("Documents/work/bin/run", "")
    for name in ".git", "part":
        (top / name).mkdir()
    machine.write(top / "bin/wrapper", f"#!/bin/sh\nexec {private}\n", 0o755)
    machine.link(top / "bin/link", private)
    machine.link(top / ".venv", private.parents[1])
    machine.link(top / ".python-version", machine.home / "notes.txt")
    for options, cwd in ([], top / "part"), (["--workspace", top / "part"], machine.home):
        assert machine.shared([top / "bin"], *options, cwd=cwd,
                              env={"VIRTUAL_ENV": top / ".venv"}) == ["../project/bin"]


def test_what_a_guest_wrote_in_another_project_shares_nothing(one_machine):
    machine = one_machine
    private = machine.script("Documents/work/bin/python3", "")
    machine.write("src/app/.git/HEAD", "")
    machine.link("bin/app", machine.script("src/app/bin/app", f"exec {private}"))
    machine.link("src/app/lib", private.parents[1])
    machine.write("src/py/.venv/pyvenv.cfg", f"home = {private.parent}\n")
    machine.script("src/py/.venv/bin/python", f"exec {private}")
    machine.link("src/py/.venv/bin/python3", private)
    machine.script("src/js/node_modules/.bin/tool", f"exec {private}")
    path = ["~/bin", "~/src/py/.venv/bin", "~/src/js/node_modules/.bin"]
    assert machine.shared(path, "tool") == \
        ["bin", "src/app/bin", "src/js/node_modules", "src/py/.venv"]


def test_ones_own_scripts_may_be_in_a_repository(one_machine):
    one_machine.write("dotfiles/.git/HEAD", "")
    one_machine.script("dotfiles/bin/tool", f"exec {one_machine.script('apps/real', 'echo ran')}")
    one_machine.link("bin", "dotfiles/bin")
    assert one_machine.sh(["~/bin"], "tool") == ["ran"]


def test_a_venv_gets_condas_python_and_not_its_environments(one_machine):
    one_machine.venv(one_machine.python("conda"), one_machine.project / ".venv")
    one_machine.write("conda/conda-meta/history", "")
    one_machine.write("conda/envs/other/data", "DECOY\n")
    assert one_machine.sh([], ".venv/bin/python -c 'import sys; print(sys.base_prefix)'") == \
        [str(one_machine.home / "conda")]


def test_no_link_is_swapped_for_the_systems_program_in_silence(one_machine):
    machine = one_machine
    machine.write("conda/conda-meta/history", "")
    machine.link("conda/bin/date", machine.script("apps/date", "echo mine"))
    machine.link(machine.project / "bin/uname", machine.script("apps/uname", "echo mine"))
    machine.link(machine.project / "bin/unique", machine.script("apps/unique", ""))
    result = machine.command(["~/conda/bin", machine.project / "bin"], "run", "--host-tools",
                             "--workspace", ".", "sh", "-c", "date; uname")
    assert result.stdout == "mine\nLinux\n"
    [said] = result.stderr.splitlines()
    assert f"uname will be /usr/bin/uname: your shell's is {machine.home}/apps/uname" in said


def test_a_version_is_chosen_above_the_workspace(one_machine):
    one_machine.write(one_machine.cordon.scratch / ".python-version", "3.11.9\n")
    assert one_machine.sh([], "cat ../.python-version") == ["3.11.9"]


def test_packages_are_installed_into_a_lasting_home(machine):
    machine.script(".local/bin/tool", "echo callers")
    machine.write(".local/lib/other", "")
    install = """for name in tool new; do
        install -D /bin/echo "$(python3 -m site --user-base)/bin/$name"; done"""
    machine.sh(["~/.local/bin"], install, "--home", "x")
    assert machine.sh(["~/.local/bin"], "tool guests; new guests", "--home", "x") == \
        ["callers", "guests"]
    machine.write(f".local/{PYTHON_LIB}/site-packages/mine.py", "print('found')")
    assert machine.sh([], "python3 -m mine", "--home", "x") == ["found"]


def test_git_on_the_host_loads_nothing_of_the_workspace(one_machine):
    one_machine.write(".gitconfig", "[user]\nname = A\n[include]\npath = absent\n")
    one_machine.write(one_machine.project / "lib/libpcre2-8.so.0", "not a library")
    result = one_machine.command([], "run", "--host-tools", "sh", "-c", "cat $GIT_CONFIG_SYSTEM",
                                 env={"LD_LIBRARY_PATH": one_machine.project / "lib"})
    assert (result.stderr, 'name = "A"' in result.stdout) == ("", True)


def test_only_the_variables_of_tools_are_passed(one_machine):
    home = one_machine.home
    one_machine.script("jdk-21.0.2/bin/java", "")
    one_machine.write("libraries/lib/libx.so", "")
    passed = {"JAVA_HOME": home / "jdk-21.0.2", "ANY_TOOL": home / "jdk-21.0.2/bin/java",
              "RUSTUP_TOOLCHAIN": "nightly", "LD_LIBRARY_PATH": home / "libraries/lib",
              "SHELL": "/bin/bash"}
    env = {**passed, "GITHUB_TOKEN": "DECOY", "PYENV_TOKEN": "/DECOY", "NOTES": home / "notes.txt",
           "CLASSPATH": f"{home}/Documents:/usr/share", "GOROOT": "/usr/lib"}
    lines = one_machine.command([], "run", "--host-tools", "-e", "GOROOT=mine", "env",
                                env=env).stdout
    got = dict(line.split("=", 1) for line in lines.splitlines())
    for name in "HOSTNAME", "USER", "LOGNAME", "XDG_CACHE_HOME":
        got.pop(name, None)
    assert got == {**{name: str(value) for name, value in passed.items()}, "HOME": str(home),
                   "PATH": SYSTEM, "CLASSPATH": "/usr/share", "GOROOT": "mine"}


def test_git_knows_the_author_and_nothing_else(machine):
    machine.write(".gitconfig", f"""[user]\nname = "A \\"B\\" C"\nemail = home@example.com
        [github]\ntoken = DECOY\n[includeIf "gitdir:{machine.project}/"]\npath = work\n""")
    machine.write("work", "[user]\nemail = work@example.com\n")
    subprocess.run(["git", "init", "-q", machine.project], check=True)
    script = """git commit -q --allow-empty -m x; git log --format='%an <%ae>'
        git config user.name Local; git config user.name; git config --list | grep DECOY || true"""
    assert machine.sh([], script) == ['A "B" C <work@example.com>', "Local"]


def test_a_new_name_is_noticed(one_machine):
    for name in "One", "One", "Two":
        one_machine.write(".gitconfig", f"\ufeff[User]\r\n\r\n  Name = {name} ; me\r\n")
        assert one_machine.sh([], "git config user.name") == [name]


def test_a_large_directory_is_looked_at_again_when_it_changes(one_machine):
    first, second = (one_machine.script(f"apps/{name}", "") for name in ("first", "second"))
    for number in range(100):
        one_machine.script(f"bin/{number}", f"exec {first}")
    for _ in range(4):
        assert one_machine.shared(["~/bin"]) == ["apps/first", "bin"]
    one_machine.link("bin/new", second)
    assert one_machine.shared(["~/bin"]) == ["apps/first", "apps/second", "bin"]


def test_the_users_shell_is_the_callers(machine):
    listed = pwd.getpwuid(machine.cordon.uid).pw_shell
    result = machine.command([], "run", "sh", "-c", "getent passwd $(id -u) | cut -d: -f7",
                             env={"SHELL": "/bin/dash"})
    assert result.stdout.strip() == ("/bin/dash" if listed.endswith("nologin") else listed)
    shell = machine.script("shells/fish", "echo own")
    assert machine.sh([], "$SHELL", env={"SHELL": shell}) == ["own"]


def test_tools_lie_over_a_lasting_home_and_under_the_users_mounts(machine):
    machine.script(".cargo/bin/tool",
                   "echo run >> ~/.cargo/log; cat ~/.cargo/log ~/.cargo/bin/note")
    machine.write(".cargo/bin/note", "host\n")
    machine.write(machine.project / "note", "volume\n")
    options = "--home", "x", "-v", f"note:{machine.home}/.cargo/bin/note:ro"
    assert machine.sh(["~/.cargo/bin"], "tool", *options) == ["run", "volume"]
    assert machine.sh(["~/.cargo/bin"], "tool", *options) == ["run", "run", "volume"]


def test_a_home_behind_a_link(machine):
    machine.script("bin/tool", "echo $HOME")
    alias = machine.cordon.scratch / "alias"
    alias.symlink_to("home")
    assert machine.sh([alias / "bin"], "tool", env={"HOME": alias}) == [str(machine.home)]


def test_a_live_sandbox_has_the_tools(one_machine):
    one_machine.script("bin/tool", "echo ran")
    box = one_machine.cordon.scratch / "box"
    one_machine.command(["~/bin"], "start", "--host-tools", "--socket", box,
                        "--die-with", os.getpid())
    assert one_machine.cordon.command("exec", box, "tool").stdout == "ran\n"
    one_machine.cordon.command("stop", box)


def test_another_root_is_refused(one_machine):
    result = one_machine.command([], "run", "--host-tools", "--rootfs", "/", "true")
    assert result.returncode == 125 and "--host-tools" in result.stderr


def test_without_the_flag_entries_in_a_share_count(machine):
    machine.script("tools/bin/date", "echo mine")
    tools = machine.home / "tools"
    for volume in f"{tools}:ro", f"{tools}:/elsewhere:ro":
        for command in ["date"], ["sh", "-c", "date"]:
            result = machine.command(["~/absent", "~/tools/bin"], "run", "-v", volume, *command)
            assert (result.stdout, result.stderr) == ("mine\n", "")


def test_without_the_flag_another_file_is_announced(one_machine):
    machine = one_machine
    mine = machine.script("bin/true", "exit 1")
    machine.link("bin/sh", "/bin/sh")
    assert f"though your shell would run {mine}; --host-tools" in \
        machine.command(["~/bin"], "run", "true").stderr
    assert machine.command(["~/bin"], "run", "sh", "-c", ":").stderr == ""

    machine.venv(PYTHON, machine.home / "outside")
    machine.venv(machine.python(".pyenv/versions/3.11.9"), machine.project / ".venv")
    for venv in machine.home / "outside", machine.project / ".venv":
        result = machine.command([venv / "bin"], "run", "--workspace", ".", "python3", "-c", "")
        assert f"would run {venv}/bin/python3" in result.stderr


def test_a_failure_names_the_option_that_would_share_the_path(one_machine):
    def said(script):
        return one_machine.command(["~/bin"], "run", "sh", "-c", script).stderr

    tool = one_machine.script("bin/tool", "")
    assert f"tool, which your shell has at {tool}; --host-tools would share it" in said("tool")
    assert f"{tool}; --host-tools would share it" in said(str(tool))
    notes = one_machine.home / "notes.txt"
    assert f"-v {notes}:ro would share it" in said(f"cat {notes}")
    for script in "tool; true", "absent", f"cat {one_machine.home}/.ssh/config", "cat /etc/shadow":
        assert "cordon:" not in said(script)
