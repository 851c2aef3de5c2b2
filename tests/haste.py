"""Shorter training and searches, for tests of interfaces and budgets rather than of accuracy."""

from contextlib import contextmanager

import pytest

_SHORTER = {
    "classifier.refine._EPOCHS": 30,
    "classifier.refine._FEWEST_STEPS": 200,
    "classifier.refine._FEWEST_TRIAL_STEPS": 50,
    "classifier.search._DEGREES": (1, 2, 3),
    "classifier.student._EPOCHS": 50,
    "classifier.student._FEWEST_STEPS": 300,
    "training.pruning._N_ROUNDS": 10,
    "regressor.fit._TRIAL_STEPS": 150,
    "regressor.fit._MOST_STEPS": 150,
    "regressor.learners._MOST_STEPS": 40,
    "regressor.teacher._N_LESSONS": 0,
    "detector.calibration._MOST_FOLDS": 5,
    "formulas.search._FIRST_WORK": 6,
    "formulas.search._MORE_WORK": 9,
}


@contextmanager
def haste():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in _SHORTER.items():
            patch.setattr(f"vanishing._fitting.{name}", value)
        yield
