"""The Pareto front of a set of points."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def on_front(points: ArrayLike) -> NDArray[np.bool_]:
    """Mark the points that no other point beats. Higher is better in every column.

    Args:
        points: (points, objectives). Equal points do not beat each other.
    """
    values = np.asarray(points, dtype=float)
    beaten = [((values >= point).all(1) & (values > point).any(1)).any() for point in values]
    return ~np.array(beaten, dtype=bool)
