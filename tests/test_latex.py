"""Exported LaTeX compiles under pdfLaTeX, and stays within the page."""

import re
import shutil
import subprocess

import pandas as pd
import pytest

from vanishing import VCA, VCAFeatures, export

NAMES = ["CO₂", "∆T", "µg/m³", "温度 °C", "R&D", "długość węża", "сила", "a - b", "x ≥ 5‰", "🙂"]


@pytest.fixture
def quadrics(rng, tmp_path):
    X = pd.DataFrame(rng.normal(size=(400, 14)), columns=[*NAMES, *"abcd"])
    X["a"] = X.pow(2).sum(axis=1) ** 0.5 / 1e7
    model = VCAFeatures(VCA(tol=[1e-3] * 10 + [1e-7] + [1e-3] * 3, max_degree=2))
    export(model.fit(X, X.b > 0), tmp_path / "equations.tex", "latex")
    return (tmp_path / "equations.tex").read_text(encoding="utf-8")


def test_long_polynomials_are_paragraphs_with_names_that_can_be_set(quadrics):
    assert "align*" not in quadrics
    assert max(map(len, quadrics.splitlines())) < 1000
    assert r"\text{CO\ensuremath{{}_{2}}}" in quadrics
    assert r"\text{\ensuremath{{}{\Delta}}T}" in quadrics


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_they_compile_within_the_page(quadrics, tmp_path):
    start = "\\documentclass{article}\\usepackage{amsmath}\\begin{document}\n"
    (tmp_path / "paper.tex").write_text(start + quadrics + "\\end{document}\n", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert (done.returncode, re.findall("^(?:!|Overfull).*", done.stdout, re.MULTILINE)) == (0, [])
