"""How raw columns are centred, clipped and scaled before a network reads them."""

from dataclasses import dataclass

import numpy as np

from vanishing._typing import Floats

#: The number of rows on which a scaling is chosen.
SAMPLE_SIZE = 2500


@dataclass(frozen=True)
class Scaling:
    """The map ``clip(x - center, -limit, limit) * factors @ whitening``."""

    center: Floats
    limit: Floats | None
    factors: Floats
    whitening: Floats | None = None

    def columns(self, X: Floats) -> Floats:
        """`X` before whitening."""
        centred = X - self.center
        if self.limit is not None:
            np.clip(centred, -self.limit, self.limit, out=centred)
        centred *= self.factors
        return centred.astype(np.float32)

    def apply(self, X: Floats) -> Floats:
        Z = self.columns(X)
        Z -= Z.mean(axis=0)
        return Z if self.whitening is None else Z @ self.whitening.astype(np.float32)
