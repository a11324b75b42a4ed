"""The commands in the guides do what the guides say."""

import pytest

from harness.driver import ROOT
from harness.guide import follow


def test_running_an_untrusted_binary(cordon_as_each_user):
    follow(ROOT / "docs/guide-untrusted.md", cordon_as_each_user)


def test_sandboxing_a_coding_agent(cordon_as_each_user):
    follow(ROOT / "docs/guide-agent.md", cordon_as_each_user)


@pytest.mark.parametrize("page", ["oversight", "policy"])
def test_the_examples_of_a_reference_page(cordon_once, page):
    follow(ROOT / f"docs/{page}.md", cordon_once)


@pytest.mark.parametrize("block", [
    "console\n$ echo one\ntwo", "console\n$ echo one\n$ true", "console\n$ false",
    "python\nraise SystemExit(1)", "python\nprint(1)\n```\n\n```text\n2",
])
def test_a_wrong_guide_is_noticed(cordon_once, tmp_path, block):
    (tmp_path / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError, match="is not|exited with"):
        follow(tmp_path / "page.md", cordon_once)
