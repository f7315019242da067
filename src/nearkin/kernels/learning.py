"""The inner loops of the learned distance."""

import numpy as np

from nearkin.kernels.compiling import kernel

MOMENTUM_MEMORY = 0.9
ENERGY_MEMORY = 0.98

_F = np.float32
_FAR = _F(1e12)  # the distance of a row that may not vote
_FAINTEST = _F(30.0)  # weights stop falling at exp(-30), well clear of slow subnormal numbers
_NEAR = _F(0.05)  # the slope of a distance has no direction at 0, so it fades out below this
_SURPRISE_FLOOR = _F(0.003)  # bounds the pull of a mislabelled row


@kernel(relaxed=True)
def soft_vote_slopes(
    products: np.ndarray,
    norms: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    families: np.ndarray,
    classify: bool,
    votes: np.ndarray,
) -> None:
    """Let every row of a batch vote on each of its first rows, with weight exp(-distance).

    `products[i, j]` comes in as the dot product of rows i and j, and leaves as the slope of row i's loss along their
    distance, divided by that distance. `votes[i]` receives the mean, or the share of row i's own class.
    """
    for i in range(products.shape[0]):
        row, norm, target, family = products[i], norms[i], targets[i], families[i]
        nearest = _F(_FAR).view(np.int32)  # positive floats sort as their bits do, and an integer minimum vectorises
        for j in range(len(row)):
            distance = np.sqrt(abs(norm + norms[j] - _F(2) * row[j]))
            distance = _FAR if families[j] == family else distance
            row[j] = distance
            nearest = min(nearest, _F(distance).view(np.int32))
        shift = np.int32(nearest).view(np.float32)
        total = vote = _F(0)
        for j in range(len(row)):
            weight = _F(1) - min(row[j] - shift, _FAINTEST) * _F(1 / 1024)
            for _ in range(10):  # (1 - x / 1024) ** 1024 is close to exp(-x), and vectorises
                weight *= weight
            weight *= weights[j]
            total += weight
            vote += weight * (_F(targets[j] == target) if classify else targets[j])
            row[j] = weight / max(row[j], _NEAR)
        vote /= total
        votes[i] = vote
        pull = (_F(1) / (vote + _SURPRISE_FLOOR) if classify else target - vote) * weights[i] / total
        for j in range(len(row)):
            row[j] *= pull * ((_F(targets[j] == target) if classify else targets[j]) - vote)


@kernel
def map_rows(
    features: np.ndarray, first: np.ndarray, bias: np.ndarray, second: np.ndarray, sums: np.ndarray, out: np.ndarray
) -> None:
    """Pass rows through a member's two layers. Unlike BLAS, it gives a row the same bits in any batch."""
    width = out.shape[1]
    for i in range(len(features)):
        for j in range(len(sums)):
            sums[j] = bias[j]
        for f in range(features.shape[1]):
            value = features[i, f]
            if value != 0:
                for j in range(len(sums)):
                    sums[j] += value * first[f, j]
        for j in range(width):
            out[i, j] = sums[j]
        for h in range(len(second)):
            value = sums[width + h]
            if value > 0:
                for j in range(width):
                    out[i, j] += value * second[h, j]


@kernel(relaxed=True)
def adam_step(
    values: np.ndarray, slopes: np.ndarray, anchors: np.ndarray, moments: np.ndarray, decay: float, rate: float
) -> None:
    """Move flat `values` one step down `slopes`, and toward `anchors`. `moments` holds Adam's two running means."""
    pull, pace = _F(decay), _F(rate)
    for i in range(len(values)):
        slope = slopes[i] + pull * (values[i] - anchors[i])
        momentum = _F(MOMENTUM_MEMORY) * moments[0, i] + _F(1 - MOMENTUM_MEMORY) * slope
        energy = _F(ENERGY_MEMORY) * moments[1, i] + _F(1 - ENERGY_MEMORY) * (slope * slope + _F(1e-16))
        moments[0, i], moments[1, i] = momentum, energy
        values[i] -= pace * momentum / np.sqrt(energy)
