"""Every example in the docstrings and the manual runs."""

import doctest
import runpy
from pathlib import Path

import numpy as np
import pytest

import catenate as ct

ROOT = Path(__file__).parents[1]
PAGES = [path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))) if ">>>" in path.read_text()]


def run_examples(text, name):
    text = text.replace("\n```", "\n\n```")  # the end of a block is not expected output
    test = doctest.DocTestParser().get_doctest(text, {"np": np, "ct": ct}, name, name, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("name", ct.__all__)
def test_docstring(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(getattr(ct, name).__doc__, name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page.read_text(), page.name)


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in ct.__all__ if f"`{name}" not in text] == []


def test_quickstart(capsys):
    runpy.run_path(ROOT / "examples" / "quickstart.py")
    assert "RGB + alpha" in capsys.readouterr().out
