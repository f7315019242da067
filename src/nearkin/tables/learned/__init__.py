"""A distance between table rows, learned so that near rows share their target. See docs/learned-distance.md.

`terms` and `features` turn typed columns into a matrix of features. A `member` maps that matrix to a few coordinates,
in which the distance is Euclidean, and `training` fits it to the soft nearest-neighbour vote. `distance` joins them.
"""

from nearkin.tables.learned.distance import LearnedDistance, learn_distance

__all__ = ["LearnedDistance", "learn_distance"]
