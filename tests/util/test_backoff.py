import pytest

from surefoot.util.backoff import delay


def test_the_wait_doubles_up_to_the_longest():
    assert [delay(attempt, 0.5, 3, jitter=0) for attempt in (1, 2, 3, 4, 10**6)] == [0.5, 1, 2, 3, 3]


def test_callers_that_failed_together_wait_differently_even_at_the_longest():
    waits = [delay(20, 1, 8) for _ in range(50)]
    assert waits == pytest.approx([8] * 50, rel=0.25)
    assert len(set(waits)) > 1
