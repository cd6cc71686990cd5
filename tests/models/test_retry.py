import asyncio

import pytest

from surefoot.models.base import ModelError, Usage
from surefoot.models.retry import RetryPolicy


class Time:
    """A clock that sleeping moves on at once."""

    def __init__(self):
        self.now = 0.0
        self.waits = []

    async def sleep(self, seconds):
        until = self.now + seconds
        self.waits.append(seconds)
        await asyncio.sleep(0)
        self.now = max(self.now, until)

    def policy(self, **options):
        return RetryPolicy(sleep=self.sleep, clock=lambda: self.now, **options)

    def attempts(self, *errors):
        """Raise each error in turn, then give the time."""
        left = list(errors)

        async def attempt():
            if left:
                raise left.pop(0)
            return self.now

        return attempt


def busy(retry_after=None):
    return ModelError("Busy.", transient=True, retry_after=retry_after)


def test_waits_grow_and_are_reported():
    time, told = Time(), []
    errors = [busy(), busy(), busy()]
    asyncio.run(time.policy().call(time.attempts(*errors), lambda *wait: told.append(wait)))
    assert time.waits == pytest.approx([0.25, 1, 4], rel=0.25)
    assert told == list(zip(errors, time.waits, strict=True))


def test_waits_are_jittered():
    time = Time()
    for _ in range(5):
        asyncio.run(time.policy().call(time.attempts(busy())))
    assert len(set(time.waits)) > 1


def test_it_gives_up_for_good():
    time = Time()
    with pytest.raises(ModelError, match=r"Busy\. Gave up after 4 attempts") as caught:
        asyncio.run(time.policy().call(time.attempts(*[busy()] * 4)))
    assert not caught.value.transient
    assert len(time.waits) == 3


@pytest.mark.parametrize("error", [ModelError("No such model."), ValueError("A bug.")])
def test_other_errors_pass_at_once(error):
    time = Time()
    with pytest.raises(type(error)) as caught:
        asyncio.run(time.policy().call(time.attempts(error)))
    assert caught.value is error
    assert not time.waits


def test_retry_after_holds_back_a_new_call_on_another_loop():
    time = Time()
    policy = time.policy(attempts=1)
    with pytest.raises(ModelError):
        asyncio.run(policy.call(time.attempts(busy(30))))
    time.now = 10
    assert asyncio.run(policy.call(time.attempts())) == 30
    assert asyncio.run(policy.call(time.attempts())) == 30
    assert time.waits == [20]


@pytest.mark.parametrize("asked", [(5, 30), (30, 5), (None, 30)])
def test_all_calls_keep_to_the_longest_pause(asked):
    time = Time()
    policy = time.policy()

    async def call(seconds):
        attempt = time.attempts(busy(seconds))

        async def in_flight():
            started = time.now
            await asyncio.sleep(0)
            await attempt()
            return started

        return await policy.call(in_flight)

    async def both():
        return await asyncio.gather(*map(call, asked))

    assert asyncio.run(both()) == [30, 30]


@pytest.mark.parametrize("last_wait", [None, 86_400])
def test_what_each_failed_attempt_used_is_passed_on_once(last_wait):
    time, told = Time(), []
    policy = time.policy(attempts=3)

    async def call(*delays):
        errors = [ModelError("Cut off.", transient=True, retry_after=each, usage=Usage(1)) for each in delays]
        try:
            await policy.call(time.attempts(*errors), lambda cause, _: told.append(cause.usage))
        except ModelError as error:
            told.append(error.usage)

    async def both():
        await asyncio.gather(call(30, None, last_wait), call(5))

    asyncio.run(both())
    assert sum(filter(None, told), Usage()) == Usage(4)


def test_a_retry_after_of_zero_still_backs_off():
    time = Time()
    assert asyncio.run(time.policy().call(time.attempts(busy(0)))) > 0


def test_an_absurd_retry_after_fails_at_once_and_holds_nobody_back():
    time = Time()
    policy = time.policy()
    with pytest.raises(ModelError, match="wait of 86,400 s, past the limit of 300 s"):
        asyncio.run(policy.call(time.attempts(busy(86_400))))
    assert asyncio.run(policy.call(time.attempts())) == 0


def test_a_real_wait_can_be_cancelled():
    async def cancelled():
        call = asyncio.create_task(RetryPolicy().call(Time().attempts(busy(200)), lambda *_: call.cancel()))
        await call

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancelled())
