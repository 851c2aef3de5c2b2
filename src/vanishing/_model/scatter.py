"""What a model remembers of how the points lie about its equations. It holds no rows."""

from dataclasses import dataclass
from math import inf

from vanishing._model.checks import check_floats, check_indices, require
from vanishing._monomials import n_monomials
from vanishing._typing import Floats, Indices


@dataclass(frozen=True, eq=False)
class Moments:
    """The second moments of all monomials up to `degree` in ``z = (x - center) / scale``.

    They give the RMS value, gradient and distance of any polynomial of that degree.
    """

    center: Floats
    scale: Floats
    degree: int
    #: Upper triangular. The polynomial with coefficients c has an RMS value ``norm(factor @ c)``.
    factor: Floats
    #: How far a step of one `radius` along each column moves z.
    stride: Floats
    radius: float
    #: The rounding error of each coordinate of z.
    rounding: Floats
    #: The number of distinct rows measured.
    n_rows: int

    def __post_init__(self) -> None:
        check_floats("center", self.center, (None,))
        for name in ("scale", "stride", "rounding"):
            check_floats(name, getattr(self, name), self.center.shape)
        require(0 <= self.degree <= len(self.factor), "its moments have an impossible degree")
        size = n_monomials(len(self.center), self.degree)
        check_floats("factor", self.factor, (size, size))
        positive = self.n_rows > 0 and self.radius > 0 and (self.scale > 0).all()
        require(positive, "its moments have no rows or no scale")


@dataclass(frozen=True, eq=False)
class Scatter:
    """How the points lie about the zero set of an ideal's generators."""

    moments: Moments
    #: The RMS change of each generator over a step of one radius.
    slopes: Floats
    #: The number of columns less the dimension of the zero set.
    codimension: int
    #: The RMS distance from the zero set of the noisiest generator, and no less than rounding.
    noise: float
    #: How many times farther than normal noise of that size the rows reach. At least 1.
    tails: float = 1.0
    #: The kurtosis of the generators' values over that of normal noise. At least 1.
    unevenness: float = 1.0

    def __post_init__(self) -> None:
        check_floats("slopes", self.slopes, (None,))
        require((self.slopes > 0).all() and self.noise > 0, "its scatter is not positive")
        require(1 <= self.tails < inf and 1 <= self.unevenness < inf, "its tails are impossible")
        require(0 < self.codimension <= len(self.moments.center), "its dimension is impossible")

    @property
    def max_distance(self) -> float:
        """Normal noise takes a point farther from the zero set under once in 10,000 times."""
        return (self.codimension**0.5 + 3) * self.noise * self.tails


@dataclass(frozen=True, eq=False)
class Conserved:
    """Polynomials that are constant within each group of rows and differ between the groups."""

    moments: Moments
    #: Like the moments' factor, with each monomial taken about its mean in the row's group.
    within: Floats
    #: The number of each quantity's leading monomial.
    leading: Indices
    #: The numbers of the monomials that may follow it.
    others: Indices

    def __post_init__(self) -> None:
        check_floats("within", self.within, self.moments.factor.shape)
        check_indices("leading", self.leading, below=len(self.moments.factor))
        check_indices("others", self.others, below=len(self.moments.factor))
