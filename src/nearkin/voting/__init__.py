"""From neighbours to answers: weights, ties, the vote, the mean, the median and the curve over k.

    electorate = Electorate(Index(vectors), ties="fair", sample_weight=None)
    target = Classes(codes, n_classes)                  # or Values(y); one entry per row number
    k, weighting = held_out_curve(electorate, target, 50, [Weighting(), Weighting("distance")]).best()
    votes = electorate.neighbours(queries, k).votes(k, weighting)
    target.probabilities(votes), target.winners(votes), target.voters(votes)

The tie rules:

- "fair": rows tied at the k-th distance share that place. A tied vote goes to the class of the nearest voter, then
  to the commoner class, then to the lowest code. The order of the rows never decides.
- "textbook": exactly k voters, the lowest rows first. A tied vote is settled as under "fair".
- "first": exactly k voters, the lowest rows first. A tied vote goes to the lowest code.

Under "fair", identical rows are searched once and vote as a bloc, so masses of duplicates cost no more than one row.
"""

from nearkin.voting.copies import check_enough_rows, checked_sample_weight
from nearkin.voting.curve import Curve, held_out_curve, sample, validation_curve
from nearkin.voting.donors import Donors
from nearkin.voting.electorate import Electorate
from nearkin.voting.neighbours import TIE_RULES, UNIFORM, Neighbours, Votes
from nearkin.voting.targets import Classes, Values, Voters
from nearkin.voting.weighting import KERNELS, WEIGHTINGS, Weighting

__all__ = [
    "KERNELS",
    "TIE_RULES",
    "UNIFORM",
    "WEIGHTINGS",
    "Classes",
    "Curve",
    "Donors",
    "Electorate",
    "Neighbours",
    "Values",
    "Voters",
    "Votes",
    "Weighting",
    "check_enough_rows",
    "checked_sample_weight",
    "held_out_curve",
    "sample",
    "validation_curve",
]
