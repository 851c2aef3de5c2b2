"""Check that the judges of the discovery benchmark accept true equations and refuse wrong ones.

Run: python benchmarks/check_scoring.py
"""

import ledgers
import numpy as np
import polynomials as poly
import shapes
import trials
from scoring import Equation, Nothing

#: Other answers for a ledger, and whether each is right.
ANSWERS = [
    (
        ledgers.invoices,
        "price*count - subtotal, 0.19*price*count - tax, 1.19*subtotal - total",
        True,
    ),
    (
        ledgers.invoices,
        "price*count - subtotal, 0.19*price*count - tax, 0.19*subtotal - tax",
        False,
    ),
    (ledgers.orders, "price*count - 5*tax, 6*tax + shipping - total", True),
    (ledgers.bank, "opening - 250*interest, 1.004*opening + credit - debit - closing", True),
    (ledgers.exams, "total - 3*mean, first + second + third - 3*mean", True),
    (ledgers.exams, "first + second + third - total, first + second + third - 3*mean", False),
    (ledgers.fuel, "km*per_100 - 100*litres + litres*price - cost, litres*price - cost", False),
    (ledgers.resistor, "1.001*ohms*amps - volts", True),
    (ledgers.resistor, "1.05*ohms*amps - volts", False),
    (ledgers.resistor, "ohms*amps**2 - volts*amps", False),
    (ledgers.resistor, "ohms**2*amps**2 - volts**2", False),
    (ledgers.resistor, "ohms*amps - volts + 1e-9", False),
    (ledgers.resistor, "100*amps - volts", False),
    (ledgers.survey, "age - cm", False),
]


def printed(polynomials, verdict=None):
    return [Equation(poly.to_text(each), each, verdict) for each in polynomials]


def check_laws(judge):
    laws = [poly.parse(each) for each in judge.texts]
    assert judge.fault(printed(laws)) is None, judge
    if laws:
        first, *rest = laws
        term = max(first, key=len)
        assert judge.fault(printed(rest)), judge
        assert judge.fault(printed(laws, "approximate")), judge
        assert judge.fault(printed([first | {term: 2 * first[term]}, *rest])), judge


def check_variety(judge):
    """The true generators are the null vectors of the terms on the exact points."""
    terms = poly.monomials(judge.exact, judge.degrees[0])
    values = poly.term_values(terms, judge.exact)
    sizes = np.linalg.norm(values, axis=0)
    vectors = np.linalg.svd(values / sizes, full_matrices=False)[2][-len(judge.degrees) :] / sizes
    true = [dict(zip(terms, each, strict=True)) for each in vectors]
    assert judge.fault(printed(true)) is None, judge
    assert judge.fault(printed(true[1:])), judge
    assert judge._replace(exact=judge.exact * 1.2).fault(printed(true)), judge
    assert len(true) == 1 or judge.fault(printed([true[1], *true[1:]])), judge


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for held_out in (False, True):
        for section in (trials.of_ledgers, trials.of_laws, trials.over_decades):
            for trial in section(held_out, 1):
                check_laws(trial.judge)
    for (_, degrees), shape in (shapes.TUNING | shapes.HELD_OUT).items():
        if len(set(degrees)) == 1:
            check_variety(shapes.measured(shape, degrees, 0.001, rng)[1])
    for ledger, answer, is_right in ANSWERS:
        fault = ledger.measured(500, rng)[1].fault(printed(map(poly.parse, answer.split(","))))
        assert (fault is None) == is_right, (answer, fault)
    assert Nothing().fault(printed([poly.parse("x1 - x2")], "approximate"))
    print("The judges accept the true equations and refuse the wrong ones.")
