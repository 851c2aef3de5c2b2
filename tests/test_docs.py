"""The manual's code runs and prints what the manual shows, and so do the docstrings' examples.

A page's ``python`` and ``sh`` blocks run from top to bottom in an empty folder. A ``text`` block
straight after one is taken as lines of its output. Numbers may differ, since they move with the
processor and with the versions of the libraries. Exponents and the digits in names may not.
"""

import doctest
import os
import pkgutil
import re
import shlex
import subprocess
import sys
import textwrap
from importlib import import_module
from pathlib import Path

import pytest

import vanishing

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^( *)```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^\1```$", re.M | re.S)
NUMBER = re.compile(r"(?<![\w^])(?<!\*\*)\d[\d,]*\.?\d*(e[-+]?\d+|/\d+)?")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    """Work in an empty folder, where `python` and `vanishing` are those under test."""
    programs = tmp_path_factory.mktemp("programs")
    for name, arguments in [("python", ""), ("vanishing", "-m vanishing")]:
        script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n'
        (programs / name).write_text(script)
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(Path(vanishing.__file__).parents[1]), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def runnable_blocks(text):
    """Each block's language, its code at its own line numbers, and the output shown for it."""
    fences = list(FENCE.finditer(text))
    for fence, after in zip(fences, [*fences[1:], None], strict=False):
        if fence["language"] in ("python", "sh"):
            code = "\n" * text.count("\n", 0, fence.start("code")) + textwrap.dedent(fence["code"])
            adjoins = after and not text[fence.end() : after.start()].strip()
            shown = after["code"] if adjoins and after["language"] == "text" else ""
            yield fence["language"], code, shown


def without_numbers(text):
    return {"".join(NUMBER.sub("#", line).split()) for line in text.splitlines()} - {"", "..."}


def run_page(page, capfd):
    namespace = {"__name__": "__main__"}
    for language, code, shown in runnable_blocks(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
        else:
            shell = ["bash", "-e", "-o", "pipefail", "-c", code]
            subprocess.run(shell, check=True, stdin=subprocess.DEVNULL)
        printed = "".join(capfd.readouterr())
        assert without_numbers(shown) <= without_numbers(printed), f"It printed:\n{printed}"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(runnable_blocks(page.read_text(encoding="utf-8")))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_page_runs(page, capfd):
    run_page(page, capfd)


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        ("```python\n1 / 0\n```", ZeroDivisionError),
        ("- item\n\n  ```sh\n  false | cat\n  true\n  ```", subprocess.CalledProcessError),
        ("```sh\necho x1^2\n```\n\n```text\nx1^3\n```", AssertionError),
        ("```sh\necho x + 1\n```\n\n```text\nx - 1\n```", AssertionError),
    ],
)
def test_a_wrong_page_fails(tmp_path, capfd, text, failure):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(failure):
        run_page(tmp_path / "page.md", capfd)


def test_no_code_escapes_under_another_fence():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    assert {fence["language"] for fence in FENCE.finditer(text)} <= {
        "python",
        "sh",
        "text",
        "console",
    }


def test_docstring_examples_run():
    modules = pkgutil.walk_packages(vanishing.__path__, "vanishing.")
    results = [
        doctest.testmod(import_module(module.name), verbose=False)
        for module in modules
        if module.name != "vanishing.__main__"
    ]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
