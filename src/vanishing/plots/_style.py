"""What the pictures share."""

from typing import Any

from vanishing._errors import import_extra

#: The colours of the rows, of what was fitted to them, and of the rows that break it.
POINTS, FITTED, OUTLIERS = "#4c72b0", "#dd8452", "#c44e52"


def pyplot() -> Any:
    return import_extra("matplotlib.pyplot", "plot")
