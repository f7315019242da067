"""Made-up tables for the tests."""

import numpy as np
import pandas as pd


def people(count=300, seed=0):
    """Every kind of column, with gaps. `amount` and `verdict` depend on `income` and `home`."""
    rng = np.random.default_rng(seed)
    income, home = rng.lognormal(size=count), rng.choice(["rent", "own", "other"], count)
    amount = 3 * np.log(income) + 2 * (home == "own") + rng.normal(size=count) * np.where(home == "rent", 1.5, 0.5)
    frame = pd.DataFrame(
        {
            "customer_id": [f"C{seed}-{number:05}" for number in range(count)],
            "income": np.where(rng.random(count) < 0.03, np.nan, income),
            "age": rng.integers(18, 80, count),
            "home": home,
            "insured": rng.random(count) < 0.5,
            "joined": np.datetime64("2020-01-01", "s") + rng.integers(0, 1000, count) * 86_400,
        }
    )
    return frame, np.where(amount > 1.5, "good", "bad"), amount
