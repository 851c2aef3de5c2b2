"""Tables such as businesses and instruments keep, each with the laws that its columns obey.

Unlike the varieties of `shapes`, these have columns in unlike units, skewed or with few values,
amounts that are rounded, noise that grows with the reading, and columns that no law involves.
Each table maps a random generator and a row count to its columns.

Each law is declared in the shortest form that loses no precision. So an invoice's total is
subtotal + tax, which is exact, though 1.19*subtotal is also accepted.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from polynomials import onto_zero_set, parse
from scoring import Laws


class Ledger(NamedTuple):
    name: str
    draw: Callable
    columns: list[str]
    laws: tuple[str, ...]

    def measured(self, n_rows, rng):
        """A table and its judge."""
        table = pd.DataFrame(np.column_stack(self.draw(rng, n_rows)), columns=self.columns)
        exact = onto_zero_set([parse(each) for each in self.laws], table)
        return table, Laws(self.laws, table, exact)


def ledger(columns, *laws):
    return lambda draw: Ledger(draw.__name__, draw, columns.split(), laws)


def _money(rng, n, typical=20.0):
    return (typical * rng.lognormal(0, 0.8, n)).round(2)


def _metered(rng, values, share):
    return values * rng.normal(1, share, len(values))


@ledger(
    "price count tax shipping total age",
    "0.2*price*count - tax",
    "price*count + tax + shipping - total",
)
def orders(rng, n):
    price, count, shipping = _money(rng, n), rng.integers(1, 12, n), rng.uniform(0, 9, n).round(2)
    tax = (0.2 * price * count).round(2)
    return price, count, tax, shipping, price * count + tax + shipping, rng.integers(18, 80, n)


@ledger(
    "price count subtotal tax total",
    "price*count - subtotal",
    "0.19*subtotal - tax",
    "subtotal + tax - total",
)
def invoices(rng, n):
    price, count = _money(rng, n), rng.integers(1, 12, n)
    tax = (0.19 * price * count).round(2)
    return price, count, price * count, tax, price * count + tax


@ledger(
    "hours rate bonus gross deductions net",
    "hours*rate + bonus - gross",
    "gross - deductions - net",
)
def payroll(rng, n):
    hours, rate = rng.integers(40, 180, n), rng.uniform(12, 60, n).round(2)
    bonus = np.where(rng.random(n) < 0.15, 50 * rng.integers(1, 20, n), 0)
    gross = hours * rate + bonus
    deductions = (gross * rng.uniform(0.15, 0.35, n)).round(2)
    return hours, rate, bonus, gross, deductions, gross - deductions


@ledger("km minutes speed fare", "speed*minutes - 60*km", "3 + 1.5*km + 0.3*minutes - fare")
def taxi(rng, n):
    km = (7 * rng.lognormal(0, 0.8, n)).round(1)
    minutes = (60 * km / rng.uniform(15, 70, n)).round(1)
    return km, minutes, (60 * km / minutes).round(1), (3 + 1.5 * km + 0.3 * minutes).round(2)


@ledger("seconds kelvin volume pressure humidity", "pressure*volume - 16.63*kelvin")
def gas(rng, n):
    kelvin, volume = rng.uniform(270, 350, n), rng.uniform(0.01, 0.05, n)
    pressure = 16.63 * kelvin / volume + rng.normal(0, 200, n)
    kelvin, volume = kelvin + rng.normal(0, 0.1, n), volume + rng.normal(0, 2e-5, n)
    seconds = 1.7e9 + 60 * np.arange(n)
    return seconds, kelvin.round(1), volume.round(5), pressure.round(), rng.integers(20, 80, n)


@ledger("volts amps watts", "volts*amps - watts")
def power_meter(rng, n):
    volts, amps = rng.uniform(200, 250, n), 3 * rng.lognormal(0, 0.8, n)
    return volts, amps, _metered(rng, volts * amps, 0.01)


@ledger("volts amps watts left right flow", "volts*amps - watts", "left + right - flow")
def pump(rng, n):
    volts, amps, left, right = rng.uniform([200, 2, 10, 10], [250, 10, 50, 50], (n, 4)).T
    exact = np.array([volts, amps, volts * amps, left, right, left + right])
    return (exact + rng.normal(0, [0.2, 0.02, 4, 0.1, 0.1, 0.1], (n, 6)).T).round(2)


@ledger("cm kg bmi age", "bmi*cm**2 - 10000*kg")
def body_mass(rng, n):
    cm, kg = rng.normal(170, 10, n).round(), rng.normal(75, 14, n).round(1)
    return cm, kg, (1e4 * kg / cm**2).round(1), rng.integers(18, 90, n)


@ledger("celsius fahrenheit pressure", "1.8*celsius + 32 - fahrenheit")
def thermometer(rng, n):
    celsius = rng.normal(15, 8, n)
    return celsius.round(1), (1.8 * celsius + 32).round(), rng.uniform(950, 1050, n).round(1)


@ledger("first second third fourth voters", "first + second + third + fourth - 100")
def vote_shares(rng, n):
    return *(100 * rng.dirichlet([8, 6, 3, 1], n)).round(1).T, rng.lognormal(9, 1, n).round()


@ledger("ohms amps volts", "ohms*amps - volts")
def resistor(rng, n):
    ohms, amps = 100 * rng.lognormal(0, 0.5, n), rng.uniform(0.01, 0.2, n)
    return [_metered(rng, each, 0.005) for each in (ohms, amps, ohms * amps)]


@ledger("age income visits cm")
def survey(rng, n):
    return rng.integers(18, 90, n), _money(rng, n, 3e4), rng.poisson(9, n), rng.normal(170, 9, n)


@ledger(
    "opening credit debit interest closing",
    "0.004*opening - interest",
    "opening + credit - debit + interest - closing",
)
def bank(rng, n):
    opening, credit, debit = _money(rng, n, 1000), _money(rng, n, 150), _money(rng, n, 150)
    interest = (0.004 * opening).round(2)
    return opening, credit, debit, interest, opening + credit - debit + interest


@ledger("euros rate dollars fee", "euros*rate - dollars", "0.5 + 0.015*euros - fee")
def exchange(rng, n):
    euros, rate = _money(rng, n, 300), rng.normal(1.1, 0.04, n).round(4)
    return euros, rate, (euros * rate).round(2), (0.5 + 0.015 * euros).round(2)


@ledger("price percent paid rating", "price - price*percent/100 - paid")
def discounts(rng, n):
    price, percent = _money(rng, n, 60), np.where(rng.random(n) < 0.3, rng.integers(5, 50, n), 0)
    return price, percent, (price * (1 - percent / 100)).round(2), rng.uniform(1, 5, n).round(1)


@ledger("reading rpm torque kilowatts", "rpm*torque - 9549*kilowatts")
def motor(rng, n):
    rpm, torque = rng.uniform(500, 3000, n), 40 * rng.lognormal(0, 0.5, n)
    kilowatts = _metered(rng, rpm * torque / 9549, 0.01)
    return np.arange(n), rpm.round(), torque.round(1), kilowatts.round(2)


@ledger("active reactive apparent hertz", "active**2 + reactive**2 - apparent**2")
def mains(rng, n):
    apparent, angle = 10 * rng.lognormal(0, 0.6, n), rng.uniform(0.1, 0.9, n)
    powers = apparent * [np.cos(angle), np.sin(angle), np.ones(n)]
    return *(_metered(rng, each, 0.003) for each in powers), rng.normal(50, 0.02, n)


@ledger("length width height litres", "length*width*height - 1000*litres")
def parcels(rng, n):
    length, width, height = rng.uniform([20, 15, 5], [80, 50, 40], (n, 3)).round().T
    return length, width, height, (length * width * height / 1000).round(1)


@ledger("first second third total mean", "first + second + third - total", "total - 3*mean")
def exams(rng, n):
    marks = (rng.normal(60, 12, n) + rng.normal(0, 9, (3, n))).round()
    return *marks, marks.sum(axis=0), marks.mean(axis=0).round(1)


@ledger("km litres per_100 price cost", "km*per_100 - 100*litres", "litres*price - cost")
def fuel(rng, n):
    km, litres_per_100 = rng.uniform(200, 800, n).round(), rng.normal(7, 1, n)
    litres, price = (km * litres_per_100 / 100).round(2), rng.normal(1.7, 0.1, n).round(3)
    return km, litres, (100 * litres / km).round(1), price, (litres * price).round(2)


@ledger("first second third total", "first + second + third - total")
def flows(rng, n):
    branches = rng.lognormal(3, 0.7, (3, n))
    return [_metered(rng, each, 0.01) for each in (*branches, branches.sum(axis=0))]


@ledger("seconds x y z celsius", "x**2 + y**2 + z**2 - 9.81**2")
def accelerometer(rng, n):
    gravity = rng.normal(size=(3, n))
    gravity *= 9.81 / np.linalg.norm(gravity, axis=0)
    return (
        0.01 * np.arange(n),
        *(gravity + rng.normal(0, 0.05, (3, n))).round(2),
        rng.normal(25, 1, n),
    )


@ledger("speed grip metres", "speed**2 - 254*grip*metres")
def braking(rng, n):
    speed, grip = rng.uniform(20, 130, n), rng.uniform(0.4, 0.9, n)
    return speed.round(), grip.round(2), _metered(rng, speed**2 / (254 * grip), 0.01).round(1)


@ledger("area price year km")
def houses(rng, n):
    area = (90 * rng.lognormal(0, 0.4, n)).round()
    price = (area * 3000 * rng.lognormal(0, 0.3, n)).round(-3)
    return area, price, rng.integers(1900, 2020, n), rng.exponential(5, n).round(1)


#: The rules of tol="auto" were adjusted on these.
TUNING = [
    orders,
    invoices,
    payroll,
    taxi,
    gas,
    power_meter,
    pump,
    body_mass,
    thermometer,
    vote_shares,
    resistor,
    survey,
]

#: These were only measured.
SECOND = [
    bank,
    exchange,
    discounts,
    motor,
    mains,
    parcels,
    exams,
    fuel,
    flows,
    accelerometer,
    braking,
    houses,
]
