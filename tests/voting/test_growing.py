import numpy as np
from numpy.testing import assert_array_equal

from nearkin.voting.growing import appended


def test_appending_again_and_again_seldom_copies():
    array, copies = np.zeros((100, 2)), 0
    for value in range(1000):
        longer = appended(array, np.full((1, 2), value))
        array, copies = longer, copies + (not np.shares_memory(array, longer))
    assert_array_equal(array[100:, 0], np.arange(1000))
    assert copies < 20


def test_an_array_that_is_extended_twice_gives_two_results():
    start = appended(np.array([1]), np.array([2]))
    one, other = appended(start, np.array([3])), appended(start, np.array([4]))
    assert (start.tolist(), one.tolist(), other.tolist()) == ([1, 2], [1, 2, 3], [1, 2, 4])


def test_a_part_of_the_callers_array_is_not_written_past():
    whole = np.arange(10)
    assert appended(whole[:2], np.array([-1])).tolist() == [0, 1, -1] and whole[2] == 2
