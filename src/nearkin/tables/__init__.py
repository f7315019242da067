"""The table model, which the command line and the table estimators are shells over.

Fitting (`fitting`) gives each column a role (`roles`), keeps the known rows (`rows`) in an order of their own
(`ordering`), and settles on a distance: learned (`learned`) or set by hand (`plain`). A distance maps rows to vectors,
once for each of its members. A `Panel` searches those vectors and lets the neighbours vote. The whole procedure, k
included (`tuning`), is run without some rows (`splits`) to score it (`scores`) and to size its intervals (`certainty`).

A model's state is its rows and what was estimated. Indexes are built from that when first needed, and then follow it
(`keeper`).
"""

from nearkin.tables.imputing import Imputer
from nearkin.tables.model import TableModel
from nearkin.tables.precedents import Precedents
from nearkin.tables.results import Evaluation, Predictions
from nearkin.tables.scores import ClassScores, Outcomes, ValueScores
from nearkin.tables.settings import Settings
from nearkin.tables.similar import find_similar
from nearkin.tables.summary import ColumnSummary, Summary

__all__ = [
    "ClassScores",
    "ColumnSummary",
    "Evaluation",
    "Imputer",
    "Outcomes",
    "Precedents",
    "Predictions",
    "Settings",
    "Summary",
    "TableModel",
    "ValueScores",
    "find_similar",
]
