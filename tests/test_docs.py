"""The manual's code runs and prints what the manual shows, and so do the docstrings' examples.

A page's ``python`` and ``sh`` blocks run from top to bottom in an empty folder. A ``text`` block
straight after one is taken as lines of its output. Numbers may differ a little, since they move
with the processor and the versions of the libraries. Exponents and the digits in names may not.
"""

import doctest
import os
import pkgutil
import re
import shlex
import subprocess
import sys
import textwrap
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from pathlib import Path

import pytest

import vanishing

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^( *)```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^\1```$", re.M | re.S)
NUMBER = re.compile(r"(?<![\w^])(?<!\*\*)(?:\d+/[1-9]\d*|\d+(?:,\d{3}\b)*\.?\d*(?:e[-+]?\d+)?)")
#: How far a number may be off: by this share of itself, or by this much, which is rounding error.
RELATIVE, ABSOLUTE = 0.05, 1e-12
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


def agree(shown, printed):
    """Whether two lines have the same words, and nearly the same numbers."""
    words = ["".join(NUMBER.sub("#", line).split()) for line in (shown, printed)]
    return words[0] == words[1] and all(map(is_near, *map(NUMBER.findall, (shown, printed))))


def is_near(shown, printed):
    """A decimal may also be off by one in its last digit."""
    a, b = (Fraction(number.replace(",", "")) for number in (shown, printed))
    is_decimal = re.search(r"\.\d|e", shown)
    unit = Fraction(10) ** Decimal(shown.replace(",", "")).as_tuple().exponent if is_decimal else 0
    return abs(a - b) <= max(RELATIVE * a, ABSOLUTE, unit)


def run_page(page, capfd):
    namespace = {"__name__": "__main__"}
    for language, code, shown in runnable_blocks(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
        else:
            shell = ["bash", "-e", "-o", "pipefail", "-c", code]
            subprocess.run(shell, check=True, stdin=subprocess.DEVNULL)
        printed = "".join(capfd.readouterr())
        for line in shown.splitlines():
            if line.strip() not in ("", "..."):
                is_printed = any(agree(line, other) for other in printed.splitlines())
                assert is_printed, f"The page shows:\n{line}\nIt printed:\n{printed}"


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
        ("```sh\necho x - 25\n```\n\n```text\nx - 99\n```", AssertionError),
    ],
)
def test_a_wrong_page_fails(tmp_path, capfd, text, failure):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(failure):
        run_page(tmp_path / "page.md", capfd)


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("x^2 - 25.0", "x^2 - 24.9", True),
        ("1,024 ops, 0.02", "1,000 ops, 0.03", True),
        ("1/3 and 2e-16", "0.333 and 0", True),
        ("2 classes", "3 classes", False),
        ("4e-08", "4e-07", False),
        ("0.020", "0.030", False),
        ("1.5,2.5", "2.5,1.5", False),
    ],
)
def test_numbers_are_compared_within_a_tolerance(shown, printed, expected):
    assert agree(shown, printed) == expected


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
