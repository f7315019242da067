"""The thread pool: results, failures, Ctrl-C and forks. Barriers put the threads where a test needs them."""

import multiprocessing
import os
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

from nearkin import InputError, progress, threads
from nearkin.threads import checkpoint, run, thread_count

PATIENCE = 300  # seconds, after which a hang becomes a failure


def threads_at_work(count):
    """Who ran `count` tasks, each of which waits for all the others."""
    meeting = threading.Barrier(count, timeout=PATIENCE)

    def meet(_):
        meeting.wait()
        return threading.get_ident()

    return set(run(meet, range(count), count))


def work_until_abandoned():
    for _ in range(1000 * PATIENCE):
        checkpoint()
        time.sleep(0.001)
    pytest.fail("the task was never told to stop")


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("size", [0, 1, 2, 300])
def test_each_task_runs_once_and_results_keep_their_order(size, count):
    started = []
    assert run(lambda task: started.append(task) or -task, range(size), count) == [-task for task in range(size)]
    assert sorted(started) == list(range(size))


@pytest.mark.parametrize("count", [1, 2, 5])
def test_the_caller_is_one_of_the_threads(count):
    workers = threads_at_work(count)
    assert len(workers) == count and threading.get_ident() in workers


def test_a_run_inside_a_task_stays_on_its_thread():
    def inner_threads(_):
        return set(run(lambda _: threading.get_ident(), range(20), 4)) - {threading.get_ident()}

    assert run(inner_threads, range(6), 3) == [set()] * 6


def test_many_callers_share_the_pool():
    def multiples(factor):
        return run(lambda task: factor * task, range(30), 3)

    with ThreadPoolExecutor(6) as callers:
        assert list(callers.map(multiples, range(100))) == np.outer(range(100), range(30)).tolist()


def test_a_run_neither_waits_for_a_busy_pool_nor_leaves_its_tasks_there(monkeypatch):
    monkeypatch.setattr(threads, "_pool", threads._Pool())
    meeting = threading.Barrier(3, timeout=PATIENCE)
    with ThreadPoolExecutor(1) as caller:
        busy = caller.submit(run, lambda _: [meeting.wait(), meeting.wait()], range(2), 2)
        meeting.wait()
        tasks = np.arange(4)
        alive, results = weakref.ref(tasks), run(int, tasks, 2)
        del tasks
        is_freed = alive() is None
        meeting.wait()
        busy.result()
    assert results == [0, 1, 2, 3] and is_freed


@pytest.mark.parametrize("error", [ValueError, MemoryError, KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("in_caller", [True, False])
def test_a_failure_stops_the_other_tasks_and_reaches_the_caller_after_them(error, in_caller):
    meeting, caller, started, ended = threading.Barrier(2, timeout=PATIENCE), threading.get_ident(), [], []

    def work(task):
        started.append(task)
        meeting.wait()
        try:
            if (threading.get_ident() == caller) == in_caller:
                raise error("the first failure")
            work_until_abandoned()
        finally:
            ended.append(task)

    with pytest.raises(error, match="the first failure"):
        run(work, range(50), 2)
    assert sorted(started) == sorted(ended) == [0, 1]
    assert len(threads_at_work(2)) == 2


def test_a_failure_also_stops_a_run_inside_another_task():
    meeting, inner_steps = threading.Barrier(2, timeout=PATIENCE), []

    def work(task):
        meeting.wait()
        if task:
            raise ValueError("the outer failure")
        run(lambda step: inner_steps.append(step) or time.sleep(0.001), range(1000 * PATIENCE))

    with pytest.raises(ValueError, match="the outer failure"):
        run(work, range(2), 2)
    assert len(inner_steps) < 1000 * PATIENCE


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="this system cannot signal a thread")
def test_ctrl_c_stops_a_task_that_the_caller_is_waiting_for():
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread gets signals")
    meeting, caller, stopped = threading.Barrier(2, timeout=PATIENCE), threading.get_ident(), threading.Event()
    interrupted = []

    def interrupt_once(_, frame):
        if frame.f_code is run.__code__ and not interrupted:  # and not in the barrier, which it could break
            interrupted.append(True)
            raise KeyboardInterrupt

    def work(_):
        meeting.wait()
        if threading.get_ident() == caller:
            return
        for _ in range(100 * PATIENCE):
            time.sleep(0.01)
            if not interrupted:  # a signal may come too soon
                signal.pthread_kill(caller, signal.SIGINT)
            try:
                checkpoint()
            except Exception:
                stopped.set()
                raise

    before = signal.signal(signal.SIGINT, interrupt_once)
    try:
        with pytest.raises(KeyboardInterrupt):
            run(work, range(2), 2)
        assert stopped.wait(PATIENCE)
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(threads_at_work(2)) == 2


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_run_starts_threads_of_its_own():
    meeting = threading.Barrier(3, timeout=PATIENCE)
    with ThreadPoolExecutor(1) as caller:
        busy = caller.submit(run, lambda _: [meeting.wait(), meeting.wait()], range(2), 2)
        meeting.wait()
        child = multiprocessing.get_context("fork").Process(target=threads_at_work, args=(3,), daemon=True)
        child.start()
        meeting.wait()
        busy.result()
    child.join(PATIENCE)
    assert child.exitcode == 0


def test_progress_counts_each_task_of_the_outer_run():
    stages, steps = [], []
    with progress.listening(lambda *stage: stages.append(stage) or nullcontext(steps.append)):
        run(lambda _: run(abs, range(3), 2, "Inner"), range(40), 3, "Outer")
    assert (stages, steps) == ([("Outer", 40)], [1] * 40)


@pytest.mark.parametrize(
    ("requested", "limit", "expected"),
    [
        *((None, limit, 8) for limit in ("", "0", "many", "64")),
        *((None, limit, 3) for limit in ("3", " 3,1")),
        *((-1, "", 8), (-2, "", 7), (-2, "3", 2), (-99, "", 1), (12, "3", 12), (np.int8(2), "", 2), (10**6, "", 256)),
    ],
)
def test_the_number_of_threads(monkeypatch, requested, limit, expected):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert thread_count(requested) == expected


@pytest.mark.parametrize("requested", [0, 1.5, "2"])
def test_other_numbers_of_threads_are_refused(requested):
    with pytest.raises(InputError, match="whole number other than 0"):
        thread_count(requested)
