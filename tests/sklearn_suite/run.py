"""Runs the tests that ship inside scikit-learn, with nearkin's classes in place of its own.

    python tests/sklearn_suite/run.py [pytest options]

A test function passes if all its cases do. The run fails on any failure that exceptions.toml does not list, or if
fewer than 95% of the functions pass.
"""

import os
import sys
import tomllib
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import pytest
import sklearn
from sklearn import impute, neighbors

import nearkin
from nearkin.estimators.searching import KNeighborsMixin

SKLEARN = Path(sklearn.__file__).parent
FILES = [
    "neighbors/tests/test_neighbors.py",
    "neighbors/tests/test_neighbors_pipeline.py",
    "neighbors/tests/test_graph.py",
    "neighbors/tests/test_lof.py",
    "impute/tests/test_knn.py",
]
EXCEPTIONS = tomllib.loads(Path(__file__).with_name("exceptions.toml").read_text())
LEAST_PASSING = 0.95


class SwapIn:
    """A pytest plugin that swaps the classes before collection, and keeps each test function's outcomes."""

    def __init__(self):
        self.outcomes = defaultdict(set)

    def pytest_sessionstart(self):
        # Imported first, these keep scikit-learn's search, so that the pipeline tests compare ours with it.
        for module in ("cluster", "manifold"):
            import_module(f"sklearn.{module}")
        for name in set(nearkin.__all__) & set(neighbors.__all__):
            setattr(neighbors, name, getattr(nearkin, name))
        impute.KNNImputer = nearkin.KNNImputer

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if item.originalname not in EXCEPTIONS["set_aside"]]
        for item in items:
            item.module.KNeighborsMixin = KNeighborsMixin  # how one test tells k from a radius
            if reason := EXCEPTIONS["failing"].get(item.originalname):
                item.add_marker(pytest.mark.xfail(reason=reason))

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            failed = report.skipped and hasattr(report, "wasxfail")
            self.outcomes[report.nodeid.partition("[")[0]].add("failed" if failed else report.outcome)


def main():
    plugin = SwapIn()
    options = ["-q", "-c", os.devnull, f"--rootdir={SKLEARN}", "-p", "no:cacheprovider", "--disable-warnings"]
    status = pytest.main([*options, *sys.argv[1:], *(str(SKLEARN / file) for file in FILES)], [plugin])
    passed = sum("passed" in seen and "failed" not in seen for seen in plugin.outcomes.values())
    print(f"{passed} of {len(plugin.outcomes)} test functions pass; {len(EXCEPTIONS['set_aside'])} are set aside.")
    return status or int(passed < LEAST_PASSING * len(plugin.outcomes))


if __name__ == "__main__":
    sys.exit(main())
