"""The commands in the guides do what the guides say."""

import pytest

from harness.driver import ROOT
from harness.guide import follow

DEVELOPERS_HOME = {
    "bin/claude": "#!/bin/sh\nsed -i s/helo/hello/ greet.py\n",
    ".ssh/id_ed25519": "decoy\n",
    "project/.env": "TOKEN=decoy\n",
    "project/greet.py": 'print("helo")\n',
    "project/Makefile": "hello:\n\tpython3 greet.py > $@\n",
}


def test_running_an_untrusted_binary(cordon_as_each_user):
    follow(ROOT / "docs/guide-untrusted.md", cordon_as_each_user)


@pytest.mark.parametrize("page", ["README.md", "docs/guide-agent.md"])
def test_running_a_coding_agent(cordon_as_each_user, page):
    """A script stands in for the agent. tests/conformance/agents has the real one on a terminal."""
    cordon = cordon_as_each_user
    for name, text in DEVELOPERS_HOME.items():
        path = cordon.scratch / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    (cordon.scratch / "bin/claude").chmod(0o755)
    cordon.own(cordon.scratch)
    cordon.native("git", "init", "-q", "project")
    # cordon's own directory holds this home, so it has no place on the PATH that is shared.
    env = {"PATH": f"{cordon.scratch}/bin:{cordon.env['PATH']}",
           "BASH_FUNC_cordon%%": f'() {{ {cordon.stage.cordon} "$@"; }}'}
    follow(ROOT / page, cordon, env, start="project")


@pytest.mark.parametrize("page", ["oversight", "policy"])
def test_the_examples_of_a_reference_page(cordon_once, page):
    follow(ROOT / f"docs/{page}.md", cordon_once)


@pytest.mark.parametrize("block", [
    "console\n$ echo one\ntwo", "console\n$ echo one\n$ true", "console\n$ false",
    "console\n$ read -p 'Well? ' x; echo $x\nWell? yes⏎\nno",
    "python\nraise SystemExit(1)", "python\nprint(1)\n```\n\n```text\n2",
])
def test_a_wrong_guide_is_noticed(cordon_once, tmp_path, block):
    (tmp_path / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError, match="is not|exited with"):
        follow(tmp_path / "page.md", cordon_once)
