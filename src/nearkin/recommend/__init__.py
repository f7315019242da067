"""Collaborative filtering by the nearest items or users.

`inputs` turns a frame, file or grid into `Interactions`: a sparse matrix, with the real ids in two `Ids`. `tuning`
settles whatever `Settings` leave open. A `ClickModel` or a `RatingModel` then answers for `Histories`, which are rows
of that matrix or a newcomer's choices, so known and new users take one path. `Recommender` is the shell that speaks in
ids and frames.

No dense similarity matrix exists. One row of similarities at a time is summed through the inverted index, and used.
"""

from nearkin.recommend.recommender import Recommender

__all__ = ["Recommender"]
