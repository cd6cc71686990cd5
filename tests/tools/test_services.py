from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx2
import pytest

from surefoot.tools.services import asked_wait, is_rate_limit


def retry_after(header):
    return asked_wait(httpx2.Response(503, headers={"Retry-After": header}))


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("3", 3), ("1.5", 1.5), ("", 0), ("soon", 0), ("-4", 0), ("nan", 0), ("Wed, 21 Oct 2015 07:28:00 GMT", 0)],
)
def test_a_wait_is_never_less_than_none(header, seconds):
    assert retry_after(header) == seconds


def test_a_date_gives_the_time_until_then():
    assert 3000 < retry_after(format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)) <= 3600


@pytest.mark.parametrize(
    ("status", "headers", "body", "is_limit", "seconds"),
    [
        (403, {"Retry-After": "7"}, "", True, 7),
        (403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1500000000"}, "", True, 0),
        (429, {"RateLimit-Remaining": "0", "RateLimit-Reset": "9"}, "", True, 9),
        (403, {"X-RateLimit-Remaining": "5", "X-RateLimit-Reset": "3000"}, "a secondary rate limit", True, 60),
        (403, {}, '{"reason": "userRateLimitExceeded"}', True, 0),
        (403, {"X-RateLimit-Remaining": "5", "X-RateLimit-Reset": "9"}, "Forbidden", False, 0),
        (500, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "9"}, "", False, 0),
    ],
)
def test_a_rate_limit_in_each_of_its_forms(status, headers, body, is_limit, seconds):
    response = httpx2.Response(status, headers=headers)
    assert (is_rate_limit(response, body), asked_wait(response, body)) == (is_limit, seconds)
