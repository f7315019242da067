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
import contextlib, io, os, signal, sys, threading, numpy, pandas, polars, nearkin

def in_a_child(name, check):
    if not os.fork():
        signal.alarm(600)
        try:
            print(name, "right" if check() else "wrong", sep=": ", flush=True)
        except nearkin.NearkinError as error:
            print(name, "refused" if "spawn" in str(error) else error, sep=": ", flush=True)
        os._exit(0)
    assert os.wait()[1] == 0, name

@contextlib.contextmanager
def another_thread_inside(work, stops_at):
    "Holds a thread at the first call for whose frame stops_at is true."
    arrived, leave = threading.Event(), threading.Event()

    def watch(frame, *_):
        if not arrived.is_set() and stops_at(frame):
            arrived.set()
            leave.wait()

    thread = threading.Thread(target=lambda: (sys.settrace(watch), work()), daemon=True)
    thread.start()
    assert arrived.wait(600)
    yield
    leave.set()
    thread.join()

def called(name):
    return lambda frame: frame.f_code.co_qualname == name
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


@needs_fork
def test_polars_is_refused_after_it_has_only_read_a_schema(tmp_path):
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "a.parquet")
    found = outcomes(f"""
import pathlib, time
polars.read_parquet_schema({str(tmp_path / "a.parquet")!r})
for _ in range(1000):  # a thread has its name only once it has run
    if not any("tokio" in name.read_text() for name in pathlib.Path("/proc/self/task").glob("*/comm")):
        time.sleep(0.01)
in_a_child("used", lambda: len(nearkin.read_table(io.BytesIO(b"a,b\\n1,2\\n"))) == 1)
""")
    assert found == [("used", "refused")]


@needs_fork
def test_a_child_refuses_only_the_model_that_another_thread_was_changing():
    found = outcomes("""
from stress.models import kinds
fit, ask, add, count = kinds()["classifier"]
model, other = fit(), fit()
with another_thread_inside(lambda: ask(model), called("Index.search")):
    in_a_child("being asked", lambda: count(add(model, slice(300, 310))) == 310)
with another_thread_inside(lambda: add(model, slice(300, 310)), called("Index.add")):
    in_a_child("being changed", lambda: ask(model))
    in_a_child("another", lambda: numpy.array_equal(ask(other), ask(fit())))
in_a_child("changed", lambda: len(ask(model)) and count(model) == 310)
""")
    assert dict(found) == {"being asked": "right", "being changed": "refused", "another": "right", "changed": "right"}


@needs_fork
def test_a_child_refuses_a_module_that_another_thread_was_importing():
    found = outcomes("""
with another_thread_inside(lambda: nearkin.Index, lambda frame: frame.f_globals["__name__"] == "nearkin.search.index"):
    in_a_child("importing", lambda: nearkin.Index)
in_a_child("imported", lambda: nearkin.Index)
""")
    assert found == [("importing", "refused"), ("imported", "right")]


@needs_fork
def test_a_child_waits_for_no_lock_that_another_thread_held():
    found = outcomes("""
from functools import cached_property
from nearkin import forks

class Owner:
    @cached_property
    def answer(self):
        with forks.lock_of(self):
            return compute()

def compute():
    return 42

owner = Owner()
with another_thread_inside(lambda: owner.answer, called("compute")):
    in_a_child("held", lambda: owner.answer == 42)

forks.delay_forks_while_held(lock := threading.Lock())
os.register_at_fork(before=(forking := threading.Event()).set)
done = []
lock.acquire()
threading.Thread(target=lambda: (forking.wait(), done.append(True), lock.release())).start()
in_a_child("waited for", lambda: done and not lock.locked())
assert not lock.locked()
""")
    assert found == [("held", "right"), ("waited for", "right")]


@needs_fork
def test_a_child_uses_a_model_that_another_thread_was_building_on():
    found = outcomes("""
from stress.models import X, kinds
index = nearkin.Index(X[:300])
with another_thread_inside(lambda: index.add(X[300:400]), called("tidied")):
    in_a_child("index", lambda: index.add(X[500:501])[0] == index.search(X[500:501], 1)[1][0, 0] == 300)

fit, ask, add, _ = kinds()["table regressor"]
model, twin = (add(fit(), slice(300, 310)) for _ in range(2))
answer = ask(twin)
with another_thread_inside(lambda: ask(model), called("Keeper._admit")):
    in_a_child("table", lambda: numpy.allclose(ask(model), answer))
""")
    assert found == [("index", "right"), ("table", "right")]


@needs_fork
def test_a_fork_waits_for_a_kernel_that_another_thread_is_compiling():
    found = outcomes("""
from nearkin.kernels.compiling import kernel, on_compile
compiling, forking = threading.Event(), threading.Event()
os.register_at_fork(before=forking.set)
double = kernel(lambda x: 2 * x)
with on_compile(lambda: (compiling.set(), forking.wait())):
    threading.Thread(target=double, args=[1]).start()
    compiling.wait()
    in_a_child("compiling", lambda: double(2) == 4 and double(0.25) == 0.5)
""")
    assert found == [("compiling", "right")]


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
