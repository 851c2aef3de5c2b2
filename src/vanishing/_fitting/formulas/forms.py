"""The standard forms: the curves that laboratories fit, in their usual parameters."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from vanishing._model.expression import Node, column_node
from vanishing._model.formula import NamedFormula
from vanishing._model.parser import parse_formula
from vanishing._typing import Floats

#: What may be added to a form, by the words that this adds to its name.
_BASELINES = {
    "": "",
    " with a baseline": " + baseline",
    " on a line": " + baseline + slope*dx",
    " on a decay": " + amplitude*exp(-k*dx)",
}


class Family(NamedTuple):
    name: str
    #: x is the column, and dx is the column measured from its own origin.
    text: str
    #: In nats. The same formula from the search would cost 7 to 20.
    cost: float = 3.0
    #: How many of the baselines it takes.
    n_baselines: int = 2
    #: If up to three may be added together, what they are then called.
    plural: str = ""
    takes_negative_x: bool = True
    aliases: tuple[str, ...] = ()


# fmt: off
FAMILIES = [
    Family("decay", "amplitude*exp(-k*dx)", 2, plural="exponentials",
           aliases=("exponential", "exponential decay")),
    Family("rise", "amplitude*(1 - exp(-k*dx))", 2),
    Family("growth", "amplitude*exp(k*dx)", 4, aliases=("exponential", "exponential growth")),
    Family("absorption and elimination", "amplitude*(exp(-ke*dx) - exp(-ka*dx))", 2,
           aliases=("absorption", "Bateman")),
    Family("Michaelis-Menten", "vmax*x/(km + x)", 2, takes_negative_x=False),
    Family("Hill", "emax*x^n/(ec50^n + x^n)", takes_negative_x=False),
    Family("inhibition", "top/(1 + (x/ic50)^n)", takes_negative_x=False),
    Family("logistic", "top/(1 + exp(-steepness*(x - midpoint)))", 2.5),
    Family("Gompertz", "top*exp(-exp(-k*(x - inflection)))"),
    Family("power", "a*x^p", takes_negative_x=False, aliases=("power law",)),
    Family("Arrhenius", "A*exp(-Ea/(8.314462618*x))", 4, n_baselines=1, takes_negative_x=False),
    Family("Gaussian peak", "height*exp(-(x - centre)^2/(2*sigma^2))", 3, n_baselines=4,
           plural="Gaussian peaks", aliases=("Gaussian",)),
    Family("Lorentzian peak", "height/(1 + ((x - centre)/gamma)^2)", 3.5, n_baselines=4,
           plural="Lorentzian peaks", aliases=("Lorentzian",)),
    Family("wave", "amplitude*sin(2*pi*dx/period + phase)", 5, aliases=("sine",)),
    Family("damped wave", "amplitude*exp(-k*dx)*sin(2*pi*dx/period + phase)", 5),
    Family("two joined lines", "intercept + slope*dx + change*max(x - corner, 0)", 2.5,
           n_baselines=1, aliases=("two lines", "joined lines")),
]
# fmt: on
_POSITIVE = {"k", "ka", "ke", "km", "ec", "ic", "n", "sigma", "gamma", "period"}
_BASELINE_COST = 0.5
#: A column that lies this many times its span from zero is measured from a round number below it.
_FAR = 3


class StandardForm(NamedTuple):
    family: Family
    baseline: str
    n_parts: int = 1

    @property
    def title(self) -> str:
        counted = f"{['two', 'three'][self.n_parts - 2]} {self.family.plural}"
        return (counted if self.n_parts > 1 else self.family.name) + self.baseline

    @property
    def cost(self) -> float:
        return self.family.cost + _BASELINE_COST * bool(self.baseline) + self.n_parts - 1

    def formula(self, column: int, x: Floats, taken: Collection[str]) -> NamedFormula:
        """For a column with the values `x`. Its constants avoid the names that are `taken`."""
        tree, names = _parsed(self.family.text, self.n_parts, _BASELINES[self.baseline])
        own = column_node(column)
        names = tuple(unused(name, taken) for name in names)
        tree = tree.replaced("column", [own, own - origin(x)].__getitem__)
        return NamedFormula.of(tree, names, np.ones(len(names)), self.title)


@cache
def _parsed(text: str, n_parts: int, baseline: str) -> tuple[Node, tuple[str, ...]]:
    if n_parts > 1:
        constants = rf"\b({'|'.join(parse_formula(text, ['x', 'dx'])[1])})\b"
        text = " + ".join(re.sub(constants, rf"\g<1>{k + 1}", text) for k in range(n_parts))
    return parse_formula(text + baseline, ["x", "dx"])


def _variants() -> Iterator[StandardForm]:
    for family in FAMILIES:
        baselines = list(_BASELINES)[: family.n_baselines]
        for n_parts, baseline in product([1, 2, 3] if family.plural else [1], baselines):
            yield StandardForm(family, baseline, n_parts)


VARIANTS = {each.title: each for each in _variants()}


def called(text: str) -> list[StandardForm]:
    """The forms of this name, in any case and spacing. It need not say which baseline."""

    def letters(name: str) -> str:
        return re.sub(r"[\s_\-\N{EN DASH}]", "", name.lower())

    def names(each: StandardForm) -> list[str]:
        aliases = each.family.aliases * (each.n_parts == 1)
        return [each.title, each._replace(baseline="").title, *aliases]

    return [each for each in VARIANTS.values() if letters(text) in map(letters, names(each))]


def is_positive(name: str) -> bool:
    """Whether the constant of a standard form that has this name must be."""
    return _stem(name) in _POSITIVE


def _stem(name: str) -> str:
    return name.rstrip("0123456789_")


def in_usual_order(formula: NamedFormula) -> NamedFormula:
    """With its parts sorted by their rates or centres, and a wave's amplitude and phase reduced."""
    if not formula.title:
        return formula
    constants, variant = formula.constants.copy(), VARIANTS[formula.title]
    width = len(_parsed(variant.family.text, 1, "")[1])
    parts = constants[: variant.n_parts * width].reshape(-1, width)
    parts[:] = parts[np.argsort(parts[:, 1])]
    if "phase" in variant.family.text:
        phase = parts[0, -1] + np.pi * (parts[0, 0] < 0)
        parts[0, [0, -1]] = abs(parts[0, 0]), (phase + np.pi) % (2 * np.pi) - np.pi
    return formula.with_constants(constants)


def is_out_of_sight(formula: NamedFormula, x: Floats) -> bool:
    """Whether the rows miss what marks its shape: a peak's flanks, a period, or a saturation."""
    stems = np.array([_stem(name) for name in formula.names])
    centres, widths, periods, halves, rates = (
        formula.constants[np.isin(stems, each.split())]
        for each in ("centre", "sigma gamma", "period", "km ec ic", "k")
    )
    are_seen = [centres - widths > x.min(), centres + widths < x.max(), periods < np.ptp(x)]
    return not np.concatenate([*are_seen, halves < 3 * x.max(), rates * np.ptp(x) > 0.1]).all()


def origin(x: Floats) -> float:
    """Zero, or for values such as years and Unix times, a round number just below them."""
    low, span = np.nanmin(x), np.nanmax(x) - np.nanmin(x)
    if not 0 < _FAR * span < np.nanmin(np.abs(x)):
        return 0.0
    return float(f"{low - low % 10 ** np.floor(np.log10(span / 2)):.15g}")


def unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
