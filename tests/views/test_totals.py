"""A total is right, or there is none."""

from collections import namedtuple
from decimal import Decimal

import pytest

from surefoot.values.codec import plain
from surefoot.views.change_table import ChangeTable
from surefoot.views.totals import sums

LATER = "<known after 1>"
Account = namedtuple("Account", "currency")


def totals(**columns):
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return [line.partition(": ")[2] for line in sums(("pay", row) for row in rows)]


@pytest.mark.parametrize(
    "name", ["order", "price", "rating", "credit_card", "cost_center", "hour", "unitCost", "max_amount", "fee_rate"]
)
def test_what_is_not_named_as_an_amount_has_no_total(name):
    assert totals(**{name: [1001.0, 4.5]}) == []


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"amount": [0.1, 0.2, 1000], "currency": ["EUR", "EUR", "USD"]}, "0.30 EUR and 1,000 USD"),
        ({"refundAmount": [5, 7], "Currency": ["EUR", "JPY"]}, "5 EUR and 7 JPY"),
        ({"amount": [5, 7], "ccy": ["EUR", "JPY"]}, "5 (EUR) and 7 (JPY)"),
        (
            {"amount": [5, 7], "to_currency": ["USD"] * 2, "from_currency": ["EUR", "JPY"]},
            "5 (USD, EUR) and 7 (USD, JPY)",
        ),
        ({"quantity": [2, 500], "currency": ["EUR"] * 2, "unit": ["kg", "g"]}, "2 (EUR, kg) and 500 (EUR, g)"),
        ({"amount_cents": [500, 750], "currency": ["EUR"] * 2}, "1,250 (EUR)"),
        ({"amount_usd": [5, 7], "currency": ["EUR"] * 2}, "12 (EUR)"),
        ({"amount": [5, 5], "direction": ["in", "out"]}, "5 (in) and 5 (out)"),
        ({"amount": [900, -900, 1]}, "901 and -900"),
        ({"amount": [3, None, "12.50", LATER, float("nan")]}, "3 and 4 not counted"),
        ({"amount": [3, 4, 5], "currency": ["EUR", LATER, LATER]}, "3 EUR and 2 not counted"),
        ({"amount": [10**29 + 1, 1]}, f"{10**29 + 2:,}"),
        ({"amount": [5, 7], "to": [{"iban": "a", "currency": "EUR"}, {"iban": "b", "currency": "EUR"}]}, "12"),
        ({"amount": [5, 7], "to": [{"currency": "EUR"}, {"currency": "JPY"}]}, None),
        ({"amount": [5, 7], "to": [{"account": {"currency": each}} for each in ("EUR", "JPY")]}, None),
        ({"amount": [5, 7], "lines": [[{"currency": "EUR"}], [{"currency": "JPY"}]]}, None),
        ({"amount": [5, 7], "lines": [[{"currency": "EUR"}], [{"currency": "EUR"}] * 2]}, "12"),
        ({"amount": [5, 7], "to": [plain(Account("EUR")), plain(Account("JPY"))]}, None),
        ({"amount": [5, 7], "currency_from": ["EUR", "JPY"]}, "5 (EUR) and 7 (JPY)"),
        ({"quantity": [1] * 11, "symbol": list("abcdefghijk")}, None),
    ],
)
def test_only_like_and_known_amounts_are_added(columns, expected):
    assert totals(**columns) == ([expected] if expected else [])


def test_a_total_says_when_a_change_may_not_come():
    assert list(sums([("pay", {"fee": 2})] * 2, {"pay"})) == ["Pay, total fee, if all come: 4"]


def test_a_currency_whose_amounts_are_all_whole_has_no_places():
    amounts, currencies = [12000.0, Decimal(500), 42.5, 7, 1.125], ["JPY", "JPY", "EUR", "EUR", "KWD"]
    assert totals(amount=amounts, currency=currencies) == ["12,500 JPY and 49.50 EUR and 1.125 KWD"]
    changes = [
        {"id": "1", "step": "1.1", "tool": "pay", "summary": "", "done": False, "undoable": False, "arguments": given}
        for given in ({"amount": amount, "currency": each} for amount, each in zip(amounts, currencies, strict=True))
    ]
    [group] = ChangeTable(changes).groups()
    assert [row["cells"][0]["text"] for row in group["rows"]] == ["12,000", "500", "42.50", "7.00", "1.125"]
