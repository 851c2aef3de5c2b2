"""Array types used in annotations."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]

#: Anything with a 2-D ``shape`` whose rows can be sliced: an array, a memory map, a CSR matrix.
Matrix: TypeAlias = Any
