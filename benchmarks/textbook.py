"""Formulas of chemistry and engineering. The search was adjusted on the odd-numbered ones."""

from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    number: int
    name: str
    formula: str
    #: A positive range that spans a factor of 100 or more is drawn uniformly in its logarithm.
    ranges: dict[str, tuple[float, float]]
    #: Whether its noise is a share of each value, and not of their RMS.
    is_proportional: bool = False

    def rows(self, n_rows, n_idle, rng):
        def column(low, high):
            if 0 < 100 * low <= high:
                return np.exp(rng.uniform(np.log(low), np.log(high), n_rows))
            return rng.uniform(low, high, n_rows)

        ranges = [*self.ranges.values(), *[(1, 5)] * n_idle]
        return np.column_stack([column(*each) for each in ranges])


# fmt: off
_TUNING = [
    ("Arrhenius", "3e7*exp(-6200/T)", {"T": (280, 420)}, True),
    ("Michaelis-Menten", "8.2*s/(1.7 + s)", {"s": (0, 15)}),
    ("Hill", "5.1*x**2.6/(11 + x**2.6)", {"x": (0, 10)}),
    ("Antoine", "exp(16.3 - 3816/(T - 46.1))", {"T": (280, 440)}, True),
    ("van der Waals", "0.0821*T/(V - 0.0427) - 3.59/V**2", {"T": (300, 500), "V": (0.1, 1.5)}),
    ("Dittus-Boelter", "0.023*R**0.8*P**0.4", {"R": (1e4, 1e6), "P": (0.7, 100)}, True),
    ("damped wave", "2.3*exp(-0.35*t)*cos(4.1*t + 0.7)", {"t": (0, 10)}),
    ("cooling", "21.5 + 63*exp(-0.08*t)", {"t": (0, 60)}),
    ("logistic", "7/(1 + exp(-1.3*(x - 2)))", {"x": (-4, 8)}),
    ("spectral line", "0.5 + 3*exp(-(x - 656)**2/8)", {"x": (640, 670)}),
    ("Nernst", "0.34 + 4.3e-5*T*log(a/b)", {"T": (270, 370), "a": (0.01, 1), "b": (0.01, 1)}),
    ("two decays", "4*exp(-2*t) + 1.5*exp(-0.2*t)", {"t": (0, 12)}),
    ("rate in Celsius", "2e5*c**1.5*exp(-4000/(T + 273.15))", {"c": (0.1, 3), "T": (-20, 150)}),
    ("weak acid", "(sqrt(k**2 + 4*k*c) - k)/2", {"k": (0.1, 3), "c": (0.1, 3)}),
    ("log mean", "(a - b)/log(a/b)", {"a": (30, 90), "b": (2, 25)}),
]
_HELD_OUT = [
    ("Eyring", "2.08e10*T*exp(-9100/T)", {"T": (250, 600)}, True),
    ("Langmuir, two gases", "4.1*a/(1 + 1.9*a + 0.6*b)", {"a": (0, 5), "b": (0, 8)}),
    ("Freundlich", "12.5*c**0.37", {"c": (0.001, 100)}, True),
    ("substrate inhibition", "6*s/(0.8 + s + s**2/9)", {"s": (0, 30)}),
    ("van Deemter", "0.9 + 2.4/u + 0.31*u", {"u": (0.3, 12)}),
    ("Debye-Hueckel", "-0.509*z**2*sqrt(m)/(1 + 1.3*sqrt(m))", {"z": (-3, 3), "m": (0, 1)}),
    ("Butler-Volmer", "0.02*(exp(14*v) - exp(-24*v))", {"v": (-0.12, 0.2)}),
    ("Herschel-Bulkley", "14 + 3.2*g**0.63", {"g": (0, 200)}),
    ("Manning", "R**(2/3)*sqrt(s)/n", {"R": (0.1, 5), "s": (1e-4, 0.02), "n": (0.01, 0.06)}, True),
    ("Gompertz", "9*exp(-4.5*exp(-0.6*t))", {"t": (0, 12)}),
    ("catenary", "3.4*cosh(x/3.4) - 1.2", {"x": (-8, 8)}),
    ("Darcy with losses", "v**2*(0.07 + 0.0011*L/d)", {"v": (0, 4), "L": (1, 50), "d": (0.1, 1)}),
    ("daily cycle", "11 + 6.5*sin(0.2618*t - 2.1)", {"t": (0, 240)}),
    ("low-pass filter", "u/sqrt(1 + (0.013*f)**2)", {"u": (-5, 5), "f": (1, 1e4)}),
    ("Tafel", "0.21 + 0.052*log(j)", {"j": (1e-3, 10)}),
]
# fmt: on
TEXTBOOK = [
    Problem(2 * place + first, *each)
    for place, pair in enumerate(zip(_TUNING, _HELD_OUT, strict=True))
    for first, each in enumerate(pair, 1)
]
