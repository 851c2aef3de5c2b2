"""Whether a printed formula is the planted one. It reads the text alone, and none of the search."""

import re

import numpy as np
import sympy
from scipy.optimize import least_squares

_ERROR = re.compile(r" ± [\d.]+")
_SCALED = re.compile(r"\((-?[\d.]+)\)(e-?\d+)")
_ALIASES = {"arcsin": sympy.asin, "ln": sympy.log}


def parsed(text, names):
    """A formula of the set, or the right side of a printed one, without its standard errors."""
    text = _SCALED.sub(r"(\1\2)", _ERROR.sub("", text)).replace("^", "**")
    return sympy.sympify(text, _ALIASES | {name: sympy.Symbol(name) for name in names})


def as_printed(law, names):
    """The right side of a printed law, with the constants that are listed under it put in."""
    first, *lines = str(law).splitlines()
    text = first.partition(" = ")[2].removesuffix(" (approximate)").partition("  (")[0]
    constants = dict(line.strip().split(" = ") for line in lines if " = " in line)
    values = {sympy.Symbol(name): parsed(value, []) for name, value in constants.items()}
    return parsed(text, [*names, *constants]).subs(values)


def evaluated(expression, names, X):
    with np.errstate(all="ignore"):
        return sympy.lambdify(sympy.symbols(names), expression)(*X.T) + np.zeros(len(X))


@np.errstate(over="ignore")
def rms(values):
    return float(np.sqrt(np.mean(values**2)))


def misfit(expression, names, X, y):
    """The RMS error on clean rows, as a share of their RMS."""
    return np.nan_to_num(rms(evaluated(expression, names, X) - y) / rms(y), nan=np.inf)


def is_recovered(expression, names, X, y, forgives_idle=False):
    """Within 2% as printed, and exact once its constants are refitted, none of them to zero."""
    if not misfit(expression, names, X, y) <= 0.02:
        return False
    starts, symbols = [], []

    def freed(part):
        if part.is_Pow and part.exp.is_Rational:
            return freed(part.base) ** part.exp
        if part.is_Number:
            starts.append(float(part))
            symbols.append(sympy.Dummy())
            return symbols[-1]
        return part.func(*map(freed, part.args)) if part.args else part

    template = freed(expression)
    function, starts = sympy.lambdify([symbols, sympy.symbols(names)], template), np.array(starts)

    def misses(ratios):
        with np.errstate(all="ignore"):
            return np.nan_to_num((function(ratios * starts, X.T) - y) / rms(y), nan=1e3)

    ratios = np.ones(len(starts))
    if len(starts) and rms(misses(ratios)) > 1e-10:
        tight = dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15)
        ratios = least_squares(misses, ratios, method="lm", max_nfev=100 * len(starts), **tight).x
    if forgives_idle:
        return rms(misses(ratios)) < 1e-8
    # A constant that can be set to zero is idle, even if the fit happened to leave it in place.
    is_idle = any(rms(misses(ratios * each)) < 1e-6 for each in 1 - np.eye(len(starts)))
    return rms(misses(ratios)) < 1e-8 and not is_idle
