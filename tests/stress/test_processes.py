"""Models in forked children and in scikit-learn's workers."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from stress.models import HOLED, TABLE, Y

import nearkin

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")

FORKING = """
import io, os, signal, numpy, pandas, polars, nearkin

def in_a_child(name, check):
    if not os.fork():
        signal.alarm(600)
        try:
            print(name, "right" if check() else "wrong", sep=": ", flush=True)
        except nearkin.NearkinError as error:
            print(name, "refused" if "spawn" in str(error) else error, sep=": ", flush=True)
        os._exit(0)
    assert os.wait()[1] == 0, name
"""


def outcomes(script):
    """Forks come from a process of their own, because the test runner's has threads."""
    command = [sys.executable, "-W", "ignore", "-c", FORKING + script]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True, check=True)
    return [tuple(line.split(": ")) for line in done.stdout.splitlines()]


@needs_fork
def test_every_model_answers_and_fits_after_a_fork():
    found = outcomes("""
from stress.models import kinds
polars.read_csv(b"a\\n1\\n").sum()
for frame in pandas.DataFrame, polars.DataFrame:
    for name, (fit, ask, *_) in kinds(frame).items():
        answer = list(ask(model := fit()))
        same = lambda model: numpy.allclose(list(ask(model)), answer)
        in_a_child(f"{name}, {frame.__module__[:6]}", lambda: same(model) and same(fit()))
""")
    assert len(found) == 20
    assert [pair for pair in found if pair[1] != "right"] == [("table imputer, polars", "refused")]


@needs_fork
def test_polars_is_refused_after_a_fork_only_where_it_would_hang():
    found = outcomes("""
def reads():
    return nearkin.read_table(io.BytesIO(b"a,b\\n1,2\\n")).rows() == [(1, 2)]

in_a_child("imported", reads)
reads()
in_a_child("used", reads)
frame = polars.DataFrame({"a": [1.0, 2.0], "b": [3, 4]})
fitted = nearkin.NearestNeighbors(n_neighbors=1).fit(frame)
for check in nearkin.NearestNeighbors().fit, fitted.kneighbors, nearkin.KNNImputer().fit:
    in_a_child("as an array", lambda: check(frame))
""")
    assert found == [("imported", "right"), ("used", "refused"), *[("as an array", "refused")] * 3]


@pytest.mark.parametrize(
    ("steps", "rows"),
    [
        ([nearkin.KNNImputer(), nearkin.KNeighborsClassifier()], HOLED),
        ([nearkin.TableImputer(), nearkin.TableClassifier(metric="euclidean")], pd.DataFrame(TABLE)),
    ],
    ids=["drop-in", "tables"],
)
def test_a_grid_search_in_two_processes_scores_as_in_one(steps, rows):
    pipeline = make_pipeline(*steps)
    grid = {f"{pipeline.steps[-1][0]}__n_neighbors": [1, 7]}
    one, two = (GridSearchCV(pipeline, grid, cv=2, n_jobs=jobs, error_score="raise").fit(rows, Y) for jobs in (1, 2))
    np.testing.assert_allclose(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    assert two.best_score_ > 0.7
