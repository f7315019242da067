"""Slow, obvious collaborative filtering on a dense grid, with NaN for unseen. It imports nothing from nearkin."""

import numpy as np


def random_grid(seed, n_users=30, n_items=20, share=0.3):
    """Ratings that never tie, where every user and item has at least one."""
    random = np.random.default_rng(seed)
    seen = random.random((n_users, n_items)) < share
    seen[np.arange(n_users), random.integers(n_items, size=n_users)] = True
    seen[random.integers(n_users, size=n_items), np.arange(n_items)] = True
    return np.where(seen, random.uniform(1, 5, seen.shape), np.nan)


def lines_of(grid):
    users, items = np.nonzero(~np.isnan(grid))
    return {"user": users, "item": items, "rating": grid[users, items]}


def baselines(grid, center, based_on):
    mean, seen = np.nanmean(grid), ~np.isnan(grid)
    if center is None:
        return np.zeros(grid.shape)
    if center == "mean":
        return np.nanmean(grid, axis=int(based_on == "users"), keepdims=True) + np.zeros(grid.shape)
    users = np.zeros((len(grid), 1))
    for _ in range(10):
        items = np.nansum(grid - mean - users, axis=0) / (seen.sum(axis=0) + 5)
        users = (np.nansum(grid - mean - items, axis=1) / (seen.sum(axis=1) + 5))[:, None]
    return mean + users + items


def rating_similarity(a, b, kind, center, shrinkage):
    both = ~np.isnan(a) & ~np.isnan(b)
    if not both.any():
        return 0.0
    x, y = a[both], b[both]
    if kind == "jaccard":
        above, below = both.sum(), (~np.isnan(a) | ~np.isnan(b)).sum()
    elif kind == "msd":
        above, below = 1, 1 + np.mean((x - y) ** 2)
    elif kind == "cosine":
        above, below = x @ y, np.sqrt(np.nansum(a**2) * np.nansum(b**2))
    else:
        x, y = (x, y) if center == "baseline" else (x - x.mean(), y - y.mean())
        above, below = x @ y, np.sqrt((x @ x) * (y @ y))
    return above / below * both.sum() / (both.sum() + shrinkage) if below > 1e-12 else 0.0


def estimates(grid, based_on, k, kind, center, shrinkage, damping):
    base = baselines(grid, center, based_on)
    prior = np.nanmean(grid) if center is None else 0
    rows = grid - base if based_on == "users" else (grid - base).T
    found = np.empty(rows.shape)
    for a, anchor in enumerate(rows):
        alike = np.array([rating_similarity(anchor, other, kind, center, shrinkage) for other in rows])
        alike[a] = 0
        for column in range(rows.shape[1]):
            voters = [b for b in np.argsort(-alike, kind="stable") if alike[b] > 0 and not np.isnan(rows[b, column])][
                :k
            ]
            weight = alike[voters].sum() + damping
            found[a, column] = (alike[voters] @ rows[voters, column] + damping * prior) / weight if weight else prior
    return (base + (found if based_on == "users" else found.T)).clip(np.nanmin(grid), np.nanmax(grid))


def click_similarities(sets, kind, shrinkage):
    """Between all rows of a 0/1 matrix, with 0 on the diagonal."""
    both, sizes, universe = sets @ sets.T, sets.sum(axis=1), sets.shape[1]
    either = sizes[:, None] + sizes - both
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = np.sqrt(np.outer(sizes * (universe - sizes), sizes * (universe - sizes)))
        found = {
            "cosine": both / np.sqrt(np.outer(sizes, sizes)),
            "jaccard": both / either,
            "pearson": (universe * both - np.outer(sizes, sizes)) / spread,
            "msd": 1 / (1 + (either - both) / either),
        }[kind] * (both / (both + shrinkage))
    np.fill_diagonal(found, 0)
    return np.nan_to_num(found).clip(min=0)


def ridge_weights(clicks, ridge):
    """Column j: the weights of all the items that share a user with item j."""
    gram = clicks.T @ clicks
    system, weights = gram + np.diag(ridge * (1 + np.diag(gram) / 200)), np.zeros(gram.shape)
    for item in range(len(gram)):
        others = [other for other in np.flatnonzero(gram[item]) if other != item]
        weights[others, item] = np.linalg.solve(system[np.ix_(others, others)], gram[others, item])
    return weights
