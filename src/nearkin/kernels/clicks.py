"""Recommending from who chose what: the nearest sets, their learned weights, and the neighbours' vote."""

import numpy as np

from nearkin.kernels.compiling import helper, kernel
from nearkin.kernels.selection import sort_heap
from nearkin.kernels.sparse import Lists, add_overlaps, add_products, clear, drain, is_crowded, keep_largest, zero

COSINE, JACCARD, PEARSON, MSD = range(4)

# The totals (all zero between queries), room for those that are not zero, their rows, and 0, 1, 2 and so on.
Scratch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

_MOST_STEPS = 100
_TOLERANCE = 1e-8


@helper
def _to_similarities(
    shared: np.ndarray, sizes: np.ndarray, count: int, size: float, universe: float, kind: int, shrinkage: float
) -> None:
    """Turn the numbers of shared members into similarities, in place. Each kind has its own loop, to vectorise."""
    tiny = np.float32(1e-20)  # keeps 0 / 0 at 0, and is lost in any other sum
    if kind == COSINE:
        for at in range(np.uint64(count)):
            both = shared[at]
            shared[at] = both * both / (np.sqrt(size * sizes[at]) * (both + shrinkage) + tiny)
    elif kind == JACCARD:
        for at in range(np.uint64(count)):
            both = shared[at]
            shared[at] = both * both / ((size + sizes[at] - both) * (both + shrinkage) + tiny)
    elif kind == PEARSON:
        for at in range(np.uint64(count)):
            both, other = shared[at], sizes[at]
            spread = np.sqrt(size * (universe - size) * other * (universe - other))
            shared[at] = (both * universe - size * other) * both / (spread * (both + shrinkage) + tiny)
    else:
        for at in range(np.uint64(count)):
            both, either = shared[at], size + sizes[at] - shared[at]
            shared[at] = either * both / ((either + either - both) * (both + shrinkage) + tiny)


@kernel
def nearest_sets(
    queries: Lists,
    first: int,
    selves: np.ndarray,
    postings: Lists,
    sizes: np.ndarray,
    kind: int,
    shrinkage: float,
    scratch: Scratch,
    found_sizes: np.ndarray,
    lanes: np.ndarray,
    keys: np.ndarray,
    kept: np.ndarray,
    counts: np.ndarray,
) -> None:
    """For the queries from `first` on: the most similar sets but selves[i], best first, and negated similarities."""
    totals, found, found_rows, every_row = scratch
    universe = np.float32(len(postings[0]) - 1)
    for line in range(len(counts)):
        query = first + line
        add_overlaps(queries, query, postings, totals)
        if selves[line] >= 0:
            totals[selves[line]] = 0
        if is_crowded(queries, query, postings, len(totals)):
            shared, rows, their_sizes, count = totals, every_row, sizes, len(totals)
        else:
            shared, rows, their_sizes = found, found_rows, found_sizes
            count = drain(queries, query, postings, totals, found, found_rows)
            for at in range(count):
                their_sizes[at] = sizes[rows[at]]
        size = np.float32(queries[0][query + 1] - queries[0][query])
        _to_similarities(shared, their_sizes, count, size, universe, kind, np.float32(shrinkage))
        counts[line] = keep_largest(shared, rows, count, lanes, keys[line], kept[line])
        sort_heap(keys[line], kept[line], counts[line])
        zero(shared, count)


@kernel
def fill_overlaps(
    places: Lists, first: int, stop: int, sets: Lists, postings: Lists, groups: np.ndarray, counts: np.ndarray,
    totals: np.ndarray, overlaps: np.ndarray,
) -> None:  # fmt: skip
    """Set overlaps[g, i, j] to the number of members that sets groups[g, i] and groups[g, j] share.

    List s of `places` says where set s stands in `groups`, flattened, so each set's overlaps are counted once.
    """
    width = groups.shape[1]
    for source in range(first, stop):
        if places[0][source] == places[0][source + 1]:
            continue
        add_overlaps(sets, source, postings, totals)
        for at in range(places[0][source], places[0][source + 1]):
            group, position = divmod(np.int64(places[1][at]), width)
            members, line = groups[group], overlaps[group, position]
            for other in range(np.uint64(counts[group])):
                line[other] = totals[members[other]]
        clear(sets, source, postings, totals)


@helper(relaxed=True, inline=True)
def _dot(left: np.ndarray, right: np.ndarray, count: int) -> float:
    total = np.float32(0)
    for at in range(np.uint64(count)):
        total += left[at] * right[at]
    return total


@kernel
def solve_ridges(
    overlaps: np.ndarray, penalties: np.ndarray, counts: np.ndarray, scratch: np.ndarray, weights: np.ndarray
) -> None:
    """Regress the first set of each group on the others, by conjugate gradients. `weights` starts at zero.

    Scaled by its diagonal, a penalised system is so well conditioned that about ten steps solve it.
    """
    residual, direction, image, scales = scratch[0], scratch[1], scratch[2], scratch[3]
    for group in range(len(counts)):
        gram, penalty, weight, count = overlaps[group], penalties[group], weights[group], counts[group]
        error, direction[0], image[0] = 0.0, 0, 0
        for at in range(1, count):
            scales[at], residual[at] = 1 / (gram[at, at] + penalty[at]), gram[0, at]
            direction[at] = residual[at] * scales[at]
            error += residual[at] * direction[at]
        enough = error * _TOLERANCE
        for _ in range(_MOST_STEPS):
            if error <= enough:
                break
            for at in range(1, count):
                image[at] = _dot(gram[at], direction, count) + penalty[at] * direction[at]
            step, previous, error = error / _dot(direction, image, count), error, 0.0
            for at in range(1, count):
                weight[at] += step * direction[at]
                residual[at] -= step * image[at]
                error += residual[at] * residual[at] * scales[at]
            for at in range(1, count):
                direction[at] = residual[at] * scales[at] + error / previous * direction[at]


@helper
def _strongest_voters(
    voters: Lists, query: int, ballots: Lists, slots: np.ndarray, size: int, votes: np.ndarray, reasons: np.ndarray
) -> None:
    """For each of the `size` items with a slot above 0, put the two voters that gave it most in reasons[slot - 1]."""
    offsets, members, values = ballots
    for slot in range(size):
        votes[slot, 0], votes[slot, 1] = 0, 0
    weakest = 0.0
    for at in range(voters[0][query], voters[0][query + 1]):
        voter, weight, changed = voters[1][at], voters[2][at], False
        for entry in range(offsets[voter], offsets[voter + 1]):
            vote = weight * values[entry]
            if vote <= weakest:  # ballots run from strong to weak, so most are left at once
                break
            if slots[members[entry]] > 0 and vote > votes[slots[members[entry]] - 1, 1]:
                slot, changed = slots[members[entry]] - 1, True
                votes[slot, 1], reasons[slot, 1] = vote, voter
                if vote > votes[slot, 0]:
                    votes[slot, 1], reasons[slot, 1] = votes[slot, 0], reasons[slot, 0]
                    votes[slot, 0], reasons[slot, 0] = vote, voter
        if changed:
            weakest = np.inf
            for slot in range(size):
                weakest = min(weakest, votes[slot, 1])


@kernel
def elect(
    voters: Lists,
    seen: Lists,
    first: int,
    ballots: Lists,
    allowed: np.ndarray,
    popular: np.ndarray,
    scratch: Scratch,
    lanes: np.ndarray,
    slots: np.ndarray,
    votes: np.ndarray,
    keys: np.ndarray,
    items: np.ndarray,
    reasons: np.ndarray,
    counts: np.ndarray,
) -> None:
    """For the queries from `first` on: the unseen items with most votes, best first, then unseen `popular` ones.

    Each voter adds its weight times its list of `ballots`. `keys` gets the negated totals, and `reasons`, which starts
    at -1, the two strongest voters. `allowed` holds 1 or 0 for each item, or is empty. `slots` is zero between queries.
    """
    totals, found, found_rows, every_row = scratch
    for line in range(len(counts)):
        query, best, chosen = first + line, keys[line], items[line]
        add_products(voters, query, ballots, totals)
        for at in range(seen[0][query], seen[0][query + 1]):
            totals[seen[1][at]], slots[seen[1][at]] = 0, -1
        if is_crowded(voters, query, ballots, len(totals)):
            scores, rows, count = totals, every_row, len(totals)
        else:
            scores, rows, count = found, found_rows, drain(voters, query, ballots, totals, found, found_rows)
        for at in range(count if len(allowed) else 0):
            scores[at] *= allowed[rows[at]]
        size = keep_largest(scores, rows, count, lanes, best, chosen)
        zero(scores, count)
        sort_heap(best, chosen, size)
        for slot in range(size):
            slots[chosen[slot]] = slot + 1
        _strongest_voters(voters, query, ballots, slots, size, votes, reasons[line])
        for item in popular:
            if size == len(chosen):
                break
            if slots[item] == 0:
                best[size], chosen[size] = -0.0, item
                size += 1
        counts[line] = size
        for slot in range(size):
            slots[chosen[slot]] = 0
        for at in range(seen[0][query], seen[0][query + 1]):
            slots[seen[1][at]] = 0


@kernel
def read_votes(
    voters: Lists, asked: Lists, first: int, stop: int, ballots: Lists, totals: np.ndarray, votes: np.ndarray
) -> None:
    """The total vote for each item that `asked` lists for the queries from `first` to `stop`."""
    for query in range(first, stop):
        add_products(voters, query, ballots, totals)
        for at in range(asked[0][query], asked[0][query + 1]):
            votes[at] = totals[asked[1][at]]
        clear(voters, query, ballots, totals)
