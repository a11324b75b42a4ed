"""cordon agent, with a script in the agent's place. tests/conformance/agents has the real ones."""

import json

import pytest

from harness.driver import ROOT
from harness.model_api import model_api

PRESETS = sorted(path.stem for path in (ROOT / "agents").glob("*.json"))
KEY = "decoy-" + "0123456789" * 4


@pytest.fixture
def user(cordon_unprivileged):
    """Someone with a project, and programs of their own that run their first argument."""
    cordon = cordon_unprivileged
    for name in "project", "bin":
        (cordon.scratch / name).mkdir()
    for name in "mine", *PRESETS:
        (cordon.scratch / "bin" / name).write_text('#!/bin/sh\neval "$1"\n')
        (cordon.scratch / "bin" / name).chmod(0o755)
    (cordon.scratch / "diary").write_text("decoy\n")
    cordon.own(cordon.scratch)
    cordon.env.update(HOME=str(cordon.scratch), PATH=f"{cordon.scratch}/bin:{cordon.env['PATH']}")
    return cordon


def agent(user, *words, **options):
    options = {"cwd": user.scratch / "project", "start_new_session": True, **options}
    return user.command("agent", *words, **options)


def test_it_has_the_project_the_tools_and_a_home_but_nothing_else(user):
    first = agent(user, "mine", "pwd; echo 1 > ~/state; echo new > file; mine 'cat ~/diary'")
    assert first.stdout == f"{user.scratch}/project\n"
    assert "No such file" in first.stderr and "cordon apply" in first.stderr
    assert not (user.scratch / "project/file").exists() and not (user.scratch / "state").exists()
    assert agent(user, "mine", "cat ~/state").stdout == "1\n"
    assert agent(user, "../bin/mine", "cat ~/state").stdout == "1\n"
    assert agent(user, "claude", "cat ~/state").stdout == ""


@pytest.mark.parametrize("option", ["--commit", "--workspace=.:through"])
def test_writing_back_takes_the_place_of_the_review(user, option):
    result = agent(user, option, "mine", "echo new > file")
    assert (result.returncode, result.stderr) == (0, "")
    assert (user.scratch / "project/file").read_text() == "new\n"


def test_each_default_can_be_turned_off(user):
    agent(user, "mine", "echo 1 > ~/state")
    assert agent(user, "--unset=home", "mine", "cat ~/state").returncode == 1
    assert agent(user, "--home=other", "mine", "cat ~/state").returncode == 1
    assert agent(user, "--host-tools=false", "mine", "claude true").returncode == 127
    assert "cordon apply" not in agent(user, "--review=false", "mine", "touch a").stderr
    assert agent(user, "--unset=workspace", "mine", "pwd").stdout == f"{user.scratch}\n"


def test_a_home_is_shared_only_on_purpose(user):
    for place in user.scratch, user.scratch.parent, "/":
        result = agent(user, "mine", "echo ran", cwd=place)
        assert (result.returncode, result.stdout) == (125, "")
        assert "change to a project" in result.stderr
    result = agent(user, "--workspace=.", "--unset=home", "mine", "cat diary", cwd=user.scratch)
    assert result.stdout == "decoy\n"


def test_a_preset_of_ones_own_adds_to_cordons_and_flags_win(user):
    preset = user.scratch / ".config/cordon/agents/claude.json"
    preset.parent.mkdir(parents=True)
    preset.write_text('{"env": ["A=preset", "B=preset"], "commit": true}')
    result = agent(user, "-eB=flag", "claude", "echo $IS_SANDBOX $A $B | tee file")
    assert result.stdout == (user.scratch / "project/file").read_text() == "1 preset flag\n"

    preset.write_text('{"alow": []}')
    assert f'{preset}, line 1: unknown key "alow"' in agent(user, "claude", "true").stderr


@pytest.mark.parametrize("name", PRESETS)
def test_a_presets_keys_work_at_their_hosts_and_stay_outside(user, name):
    secrets = json.loads((ROOT / f"agents/{name}.json").read_text())["secret"]
    pairs = [secret.split("@") for secret in secrets]
    calls = "; ".join(f'curl -s -H "x-api-key: ${variable}" https://{host}/'
                      for variable, host in pairs)
    with model_api(user.scratch, KEY) as api:
        env = {"SSL_CERT_FILE": str(api.authority), **{variable: KEY for variable, _ in pairs}}
        result = agent(user, f"--proxy=http://127.0.0.1:{api.port}", name,
                       f"env; {calls}; curl -s https://elsewhere.test/", env=env)
    assert [(request.host, request.key) for request in api.log] == [(h, KEY) for _, h in pairs]
    assert KEY not in result.stdout + result.stderr


def test_only_a_key_that_was_typed_must_be_set(user):
    assert agent(user, "claude", 'echo "[$ANTHROPIC_API_KEY]"').stdout == "[]\n"
    result = agent(user, "--secret=ABSENT@api.test", "claude", "true")
    assert result.returncode == 125 and "ABSENT" in result.stderr


@pytest.mark.parametrize("name", ["g++", "_my agent", "a" * 70])
def test_a_program_of_any_name_has_a_home(user, name):
    (user.scratch / "bin" / name).symlink_to("mine")
    agent(user, name, "echo 1 > ~/state")
    assert agent(user, name, "cat ~/state").stdout == "1\n"


@pytest.mark.parametrize("options", [[], ["--read-only"]])
def test_a_presets_settings_are_roots(user, options):
    path = "/etc/gemini-cli/system-defaults.json"
    result = agent(user, *options, "gemini", f"stat -c %u:%a {path} $(dirname {path}); cat {path}")
    assert result.stdout == "0:644\n0:755\n" + (ROOT / "agents/settings/gemini.json").read_text()


def test_it_needs_a_program(user):
    assert "agent needs a program" in agent(user).stderr
    assert "--host-tools" in agent(user, "--help").stdout
    assert agent(user, "absent").returncode == 127
