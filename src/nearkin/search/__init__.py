"""Exact search.

One rule holds throughout: an engine only proposes candidates. One formula per metric computes the reported distance,
and neighbours are ordered by (distance, row). So every engine, thread count, batch size and sharding gives the same
bits, and the planner chooses by speed alone.
"""

from nearkin.search.index import Index
from nearkin.search.ragged import Ragged

__all__ = ["Index", "Ragged"]
