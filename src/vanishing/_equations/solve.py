"""Solve an equation for one symbol, over the reals and in bounded time.

SymPy's own `solve` works over the complex numbers, and may not return on decimal exponents.
"""

from typing import Any

import sympy

from vanishing._errors import InputError

_INVERSES = {
    sympy.exp: lambda v: [sympy.log(v)],
    sympy.log: lambda v: [sympy.exp(v)],
    sympy.sin: lambda v: [sympy.asin(v), sympy.pi - sympy.asin(v)],
    sympy.cos: lambda v: [sympy.acos(v), -sympy.acos(v)],
    sympy.tan: lambda v: [sympy.atan(v)],
    sympy.acos: lambda v: [sympy.cos(v)],
    sympy.Abs: lambda v: [v, -v],
    sympy.asin: lambda v: [sympy.sin(v)],
    sympy.atan: lambda v: [sympy.tan(v)],
    sympy.sinh: lambda v: [sympy.asinh(v)],
    sympy.cosh: lambda v: [sympy.acosh(v), -sympy.acosh(v)],
    sympy.tanh: lambda v: [sympy.atanh(v)],
}


def branches(side: Any, x: Any, value: Any = sympy.S.Zero) -> list[Any]:
    """The x for which ``side = value``, found by undoing the outermost operation in turn."""
    if side == x:
        return [] if value.is_number and not value.is_real else [value]
    if side.is_Mul and value == 0:
        factors = [each for each in side.args if each.has(x) and not each.as_base_exp()[1] < 0]
        return [root for each in factors for root in branches(each, x)]
    inner = [each for each in side.args if each.has(x)]
    if len(inner) > 1:
        return _roots(side - value, x)
    if side.is_Add:
        values = [value - (side - inner[0])]
    elif side.is_Mul:
        values = [value / (side / inner[0])]
    elif side.is_Pow:
        is_base = side.base.has(x)
        values = _real_roots(value, side.exp) if is_base else [sympy.log(value, side.base)]
    elif side.func in _INVERSES:
        values = _INVERSES[side.func](value)
    else:
        raise _no_closed_form(x)
    return list(dict.fromkeys(root for each in values for root in branches(inner[0], x, each)))


def _real_roots(value: Any, power: Any) -> list[Any]:
    if power.is_Integer and power.is_even:
        return [value ** (1 / power), -(value ** (1 / power))]
    if power.is_Integer and abs(power) > 1:
        return [sympy.sign(value) * abs(value) ** (1 / power)]
    return [value ** (1 / power)]


def _roots(expression: Any, x: Any) -> list[Any]:
    """Of a quotient of polynomials in x, or in one function of x."""
    parts = {each for each in expression.atoms(sympy.Function, sympy.Pow) if each.has(x)}
    parts = {each for each in parts if not (each.is_Pow and each.exp.is_Integer)}
    unknown, t = parts.pop() if len(parts) == 1 else x, sympy.Dummy()
    if (rational := expression.xreplace({unknown: t})).has(x) or parts:
        raise _no_closed_form(x)
    terms = sympy.collect(sympy.expand(rational.as_numer_denom()[0]), t, evaluate=False)
    by_degree = {sympy.degree(power, t): each for power, each in terms.items()}
    low, step = min(by_degree), sympy.igcd(0, 0, *(each - min(by_degree) for each in by_degree))
    if not step or (max(by_degree) - low) // step > 4:
        raise _no_closed_form(x)
    # With letters for coefficients SymPy writes the general solution, and tries no algebra.
    letters = {(degree - low) // step: sympy.Dummy() for degree in by_degree}
    general = sympy.roots(sum(letter * t**degree for degree, letter in letters.items()), t)
    given = dict(zip(letters.values(), by_degree.values(), strict=True))
    values = [each for root in general for each in _real_roots(root.xreplace(given), sympy.S(step))]
    values += [sympy.S.Zero] * bool(low)
    return [root for each in values for root in branches(unknown, x, each)]


def _no_closed_form(x: Any) -> InputError:
    return InputError(
        f"The law cannot be solved for {x.name!r} in closed form. Put numbers in for the other "
        "columns, and use sympy.nsolve on its expression."
    )
