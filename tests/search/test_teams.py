"""Threads that join a running kernel. A barrier inside the kernel puts them where a test needs them."""

import ctypes
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numba
import numpy as np
import pytest
from search.reference import assert_same_bits
from search.samples import problem

from nearkin import Index, threads
from nearkin.kernels.teams import ALONE, GIVE_WAY, RECALLS, claimed, disband, muster, seat_of, watch
from nearkin.search import crew
from nearkin.search.crew import crew_for, seats_in
from nearkin.search.engine import aligned

PATIENCE = 300  # seconds, after which a hang becomes a failure
ENDLESS = 1 << 40
Pause = ctypes.CFUNCTYPE(None)


@numba.njit(nogil=True, _nrt=False)
def _mark(pause, marks, crew):
    team = muster(crew)
    seat = seat_of(team)
    pause()
    for at in claimed(team, marks.shape[1]):
        marks[seat, at] += 1
    return disband(crew, team, 1 << seat)


def seats_that_worked(crew, count=100, pause=lambda: None):
    """As a mask. Each seat pauses before it claims anything."""
    marks = np.zeros((32, count), np.int64)
    seats = _mark(Pause(pause), marks, crew)
    assert (marks.sum(axis=0) == 1).all(), "a number was claimed twice, or never"
    return seats


@contextmanager
def watched_board(watchers):
    board = aligned((8,), np.int64)
    board[:] = 0
    board[GIVE_WAY] = crew._board[GIVE_WAY]
    with ThreadPoolExecutor(watchers + 1) as pool:
        for _ in range(watchers):
            pool.submit(watch, board.ctypes.data, 0, ENDLESS)
        try:
            yield board.ctypes.data
        finally:
            board[RECALLS] += 1


def wait_for_no_watchers():
    for _ in range(1000 * PATIENCE):
        if not threads.lent_count():
            return
        time.sleep(0.001)
    pytest.fail("a watcher never left")


@pytest.fixture
def fresh(monkeypatch):
    """A pool that has no threads yet, and so no watchers."""
    monkeypatch.setattr(threads, "_pool", threads._Pool())
    monkeypatch.setattr(crew, "_watch", crew._Watch())
    yield
    crew._recall()
    wait_for_no_watchers()


@pytest.fixture
def tireless(monkeypatch, fresh):
    """Watchers leave only when they are recalled."""
    monkeypatch.setattr(crew, "_PATIENCE", ENDLESS)


@pytest.mark.parametrize(("watchers", "others"), [(1, 1), (4, 4), (4, 2), (31, 31)])
def test_the_seats_on_offer_fill_and_each_number_is_claimed_once(watchers, others):
    meeting = threading.Barrier(others + 1, timeout=PATIENCE)
    with watched_board(watchers) as board:
        for count in (0, 1, 7, 50_000):
            assert seats_that_worked(board + others, count, meeting.wait) == 2 ** (others + 1) - 1


def test_the_caller_does_not_wait_for_threads_that_never_come():
    with watched_board(0) as board:
        assert seats_that_worked(board + 5) == seats_that_worked(ALONE) == 1


def test_a_second_caller_works_alone_and_leaves_the_first_job_pinned():
    caller, second = threading.get_ident(), []
    meeting = threading.Barrier(2, timeout=PATIENCE)
    with watched_board(0) as board, ThreadPoolExecutor(1) as latecomer:

        def pause():
            if threading.get_ident() == caller:
                second.append(seats_that_worked(board + 3))
                latecomer.submit(watch, board, 0, 1)
            meeting.wait()

        assert (seats_that_worked(board + 1, pause=pause), second) == (0b11, [1])


@pytest.mark.parametrize(
    ("requested", "limit", "seats"),
    [(None, "", 8), (None, "3", 3), (None, "1", 1), (1, "", 1), (2, "", 2), (-2, "", 7), (200, "", 32)],
)
def test_a_crew_keeps_to_the_number_of_threads(monkeypatch, fresh, requested, limit, seats):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert seats_in(crew_for(1e9, requested)) == seats


def test_watchers_stop_when_no_job_comes(fresh):
    assert seats_in(crew_for(1e9, 3)) == 3
    wait_for_no_watchers()


def test_slight_work_and_work_inside_a_task_get_no_crew():
    assert crew_for(100, 4) == ALONE
    assert threads.run(lambda _: crew_for(1e9, 4), range(2), 2) == [ALONE, ALONE]


def test_watchers_that_are_woken_in_steps_each_get_a_thread(tireless):
    crews = [crew_for(1e9, count) for count in (2, 3, 4)]
    assert seats_that_worked(crews[-1], pause=threading.Barrier(4, timeout=PATIENCE).wait) == 0b1111


def test_a_default_crew_uses_watchers_that_another_caller_woke(tireless):
    crew_for(1e9, 2)
    assert seats_in(crew_for(1e9, None)) == min(32, threads.thread_count())


def test_pool_threads_join_a_job_until_a_run_takes_them_back(tireless):
    meeting = threading.Barrier(3, timeout=PATIENCE)
    assert seats_that_worked(crew_for(1e9, 3), pause=meeting.wait) == 0b111
    assert sorted(threads.run(lambda _: meeting.wait(), range(3), 3)) == [0, 1, 2]


def test_many_callers_at_once_get_the_same_bits(monkeypatch, fresh):
    monkeypatch.setattr(crew, "_CYCLES_WORTH_WAKING", 0)
    data, queries, _ = problem("euclidean", "some duplicates", 20_000, 21, 30)
    expected = Index(data, engine="plain", threads=1).search(queries, 5)

    def search(turn):
        count, index = (1, 4, 30)[turn % 3], Index(data, engine="direct", threads=(1, 2, 5, 32)[turn % 4])
        assert_same_bits(index.search(queries[:count], 5), [part[:count] for part in expected])

    with ThreadPoolExecutor(4) as callers:
        list(callers.map(search, range(48)))


def _muster_a_pair():
    assert seats_that_worked(crew_for(1e9, 2), pause=threading.Barrier(2, timeout=PATIENCE).wait) == 0b11


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_job_musters_a_team_of_its_own(tireless):
    meeting = threading.Barrier(3, timeout=PATIENCE)
    with ThreadPoolExecutor(1) as caller:
        busy = caller.submit(seats_that_worked, crew_for(1e9, 2), pause=lambda: [meeting.wait(), meeting.wait()])
        meeting.wait()
        child = multiprocessing.get_context("fork").Process(target=_muster_a_pair, daemon=True)
        child.start()
        meeting.wait()
    child.join(PATIENCE)
    assert (busy.result(), child.exitcode) == (0b11, 0)


def test_a_program_ends_cleanly_while_threads_watch():
    program = f"from nearkin.search import crew; crew._PATIENCE = {ENDLESS}; assert crew.crew_for(1e9, 4)"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=PATIENCE, check=False)
    assert (ended.returncode, ended.stderr) == (0, b"")
