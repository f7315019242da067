"""One model in many threads. Each test must pass however the threads happen to be scheduled."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from stress.models import FIRST, ROWS, kinds
from threadpoolctl import threadpool_info, threadpool_limits

from nearkin.blas import one_blas_thread
from nearkin.sharing import changes, reads

KINDS = kinds()


@pytest.fixture
def pool():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(6) as pool:
        yield pool
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("name", KINDS)
def test_many_threads_ask_one_model_from_its_first_use(pool, name):
    fit, ask, *_ = KINDS[name]
    model = fit()
    unused = pickle.loads(pickle.dumps(model))
    for answer in pool.map(ask, [unused] * 6):
        np.testing.assert_allclose(answer, ask(model), 1e-6)


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind.add])
def test_rows_added_from_many_threads_all_count_while_others_ask(pool, name):
    fit, ask, add, count = KINDS[name]
    shared, alone = fit(), fit()
    parts = [slice(start, start + 20) for start in range(FIRST.stop, ROWS, 20)]
    for job in [job for part in parts for job in (pool.submit(add, shared, part), pool.submit(ask, shared))]:
        job.result()
    add(alone, slice(FIRST.stop, ROWS))
    assert count(shared) == ROWS
    np.testing.assert_allclose(np.sort(ask(shared), None), np.sort(ask(alone), None), 1e-6)


def test_readers_overlap_and_a_change_waits_for_them(pool):
    together, events = threading.Barrier(3), []

    class Model:
        @reads
        def ask(self):
            together.wait()
            together.wait()
            events.append(self.ask_again())

        @reads
        def ask_again(self):
            return "asked"

        @changes
        def change(self):
            events.append(f"changed, {self.ask_again()}")

    model = Model()
    jobs = [pool.submit(model.ask) for _ in range(2)]
    together.wait()
    jobs.append(pool.submit(model.change))
    together.wait()
    assert [job.result() for job in jobs] == [None] * 3 and events == ["asked", "asked", "changed, asked"]


def test_fits_that_overlap_leave_blas_as_they_found_it():
    def blas_threads():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        first.__enter__(), second.__enter__()
        during = blas_threads()
        first.__exit__(None, None, None)
        assert blas_threads() == during
        second.__exit__(None, None, None)
        assert blas_threads() == before
