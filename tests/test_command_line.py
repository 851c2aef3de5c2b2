"""The command line as a process: start-up, signals, pipes, full disks and progress bars."""

import io
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import vanishing
from vanishing._cli import console, main
from vanishing._errors import warn
from vanishing._progress import track

posix_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and devices")
COMMAND = [sys.executable, "-m", "vanishing"]


@pytest.fixture(scope="module")
def predict(tmp_path_factory):
    """The arguments that apply a circle to 20,000 points."""
    folder = tmp_path_factory.mktemp("circle")
    angle = np.linspace(0, 6, 20_000)
    points = np.column_stack([np.cos(angle), np.sin(angle)])
    vanishing.save(vanishing.VCA().fit(points[::400]), folder / "model")
    np.savetxt(folder / "points", points, fmt="%.4f")
    return ["predict", str(folder / "model"), str(folder / "points")]


def test_help_and_version(capsys):
    assert main([]) == main(["--help"]) == main(["train", "-h"]) == main(["--version"]) == 0
    out = capsys.readouterr().out
    assert all(word in out for word in ["train", "predict", "inspect", "--label", "--scheduler"])
    assert out.endswith(f"vanishing {vanishing.__version__}\n")


def test_start_up_imports_only_what_it_needs(predict):
    script = (
        "import sys; from vanishing._cli import main\n"
        "def loaded(names): return sorted(set(names.split()) & set(sys.modules))\n"
        "main(['--help']); early = loaded('numpy pandas')\n"
        f"status = main({predict!r}); print(status, early, loaded('scipy sklearn sympy dask'))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "0 [] []"


def test_plain_discovery_starts_without_scikit_learn(tmp_path):
    (path := tmp_path / "points.csv").write_text("".join(f"{x},{x * x}\n" for x in range(2, 40)))
    script = (
        f"import sys; from vanishing._cli import main; main(['discover', {str(path)!r}])\n"
        "print(sorted({'scipy', 'sklearn', 'sympy'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("x2 = x1^2")
    assert done.stdout.splitlines()[-1] == "[]"


@posix_only
def test_a_closed_pipe_is_told_in_one_line(predict):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *predict], **pipes) as process:
        process.stdout.close()
        told = process.stderr.read()
    assert (process.returncode, told.count("\n")) == (141, 1)
    assert "pipe was closed" in told


@posix_only
def test_a_full_disk_is_told_in_one_line(predict, capsys):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "--version"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"Error: No space left on device.\n")
    assert main([*predict, "-o", "/dev/full"]) == 1
    assert capsys.readouterr().err.endswith("No space left on device.\n")


@posix_only
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupt_is_told_in_one_line_and_leaves_nothing(predict, tmp_path, stop):
    arguments = [*COMMAND, *predict[:2], "-", "-o", tmp_path / "out.csv"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"TMPDIR": str(tmp_path)}

    def heed_interrupts():  # A test run in the background inherits signals that are ignored.
        signal.signal(getattr(signal, stop), signal.SIG_DFL)

    with subprocess.Popen(
        arguments, env=environment, preexec_fn=heed_interrupts, **pipes
    ) as process:
        while process.poll() is None and not any(tmp_path.glob("vanishing-*/*")):
            time.sleep(0.02)
        process.send_signal(getattr(signal, stop))
        told = process.stderr.read()
    assert (process.returncode, told) == (130, "Error: Interrupted.\n")
    assert not any(tmp_path.iterdir())


@pytest.fixture
def heeded_hangup():
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


class Finaliser:
    def __del__(self):
        signal.raise_signal(signal.SIGHUP)


def failed_import():
    try:
        signal.raise_signal(signal.SIGHUP)
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None


@posix_only
@pytest.mark.usefixtures("heeded_hangup")
@pytest.mark.parametrize("lose", [Finaliser, failed_import])
def test_an_interrupt_that_a_library_loses_still_stops(
    predict, tmp_path, monkeypatch, capsys, lose
):
    (output := tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", lambda _: lose() and None)
    assert main([*predict, "-o", str(output)]) == 130
    assert capsys.readouterr().err == "Error: Interrupted.\n"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@posix_only
@pytest.mark.usefixtures("heeded_hangup")
def test_a_hangup_is_ignored_under_nohup(predict, tmp_path, monkeypatch):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGHUP))
    assert main([*predict, "-o", str(tmp_path / "out.csv")]) == 0


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_only_slow_work_gets_a_bar(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    clock = [0.0]
    monkeypatch.setattr(console, "monotonic", lambda: clock[0])
    with console.reporting():
        list(track(range(9), "Quick", 9))
        assert terminal.getvalue() == ""
        for _ in track(range(3), "[b]Slow", 3):
            list(track(range(9), "Inner", 9))
            clock[0] += 1
        warn("Mind\nthis.")
    assert "[b]Slow" in terminal.getvalue()
    assert "Inner" not in terminal.getvalue()
    assert terminal.getvalue().endswith("Warning: Mind this.\n")


def test_text_cannot_steer_the_terminal():
    assert console.printable("é\x1b[2J\n\x9b\u202e渡\udc80") == r"é\x1b[2J\n\x9b\u202e渡\udc80"
