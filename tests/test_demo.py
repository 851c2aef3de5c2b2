import re

from vanishing._cli import main


def test_the_demo_finds_the_circle_and_rivals_the_svm(capsys):
    assert main(["demo"]) == 0
    shown = capsys.readouterr().out
    assert "x^2 + y^2 - 25 = 0" in shown
    (error, ops), (svm_error, svm_ops) = re.findall(r"([\d.]+)% +(\d+)", shown.replace(",", ""))
    assert float(error) < float(svm_error) + 1
    assert 5 * int(ops) < int(svm_ops)
