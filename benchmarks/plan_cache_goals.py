"""Goals for the shop, for `plan_cache.py`. All of it is model-written, and was written before the cache.

A family has three wordings (one, a light rewording, and a paraphrase), a plan, values, and five near misses: goals that
look like it, and that its plan would answer wrongly.
"""

import random
from dataclasses import dataclass
from itertools import product

SKUS = ["COF-1", "COF-2", "COF-3", "TEA-1", "TEA-2", "TEA-3", "SYR-1", "SYR-2", "SYR-3", "CUP-1", "CUP-2", "EQP-1"]
ORDERS = [f"O{number}" for number in range(1001, 1020)]
PAID = ["O1001", "O1002", "O1003", "O1004", "O1007", "O1010", "O1012", "O1013", "O1015", "O1017"]
CUSTOMERS = [f"C{number}" for number in range(1, 9)]
NAMES = ["Brindle & Bean", "O'Harran's Pantry", "Quillfern Hotel", "Maple Lantern Diner", "Café Zoë Müller"]
CATEGORIES = ["coffee", "tea", "syrup", "packaging", "equipment"]
STATUSES = ["pending", "shipped", "delivered", "cancelled", "refunded"]
MANNERS = ["{}", "{}", "{}", "Hi, {}", "{} Thanks!", "Quick one: {}", "{} Thank you."]


@dataclass(frozen=True)
class Family:
    wordings: list[str]
    plan: str
    values: dict[str, list]
    near_misses: list[str]


FAMILIES = [
    Family(
        ["What's our list price for {sku}?", "What is the list price of {sku}?", "How much do we charge for {sku}?"],
        'answer(get_product("{sku}")["price"])',
        {"sku": SKUS},
        [
            "What's our cost for COF-2?",
            "What's our list price for COF-2 in euros?",
            "What's our list price for COF-2 and TEA-1?",
            "What was our list price for COF-2?",
            "What's our list price for coffee?",
        ],
    ),
    Family(
        ["Who placed order {order}?", "who placed {order}", "Give me the name of the customer on order {order}."],
        'order = get_order("{order}")\nanswer(get_customer(order["customer_id"])["name"])',
        {"order": ORDERS},
        [
            "Who shipped order O1010?",
            "Who placed the order after O1010?",
            "Who placed order O1010, and when?",
            "Who never placed order O1010?",
            "Who placed order PO1?",
        ],
    ),
    Family(
        ["How many orders are {status}?", "Tell me how many orders are {status}.", "Count the {status} orders."],
        'answer(len(list_orders(status="{status}")))',
        {"status": STATUSES},
        [
            "How many orders are not pending?",
            "How many orders are unpaid?",
            "How many orders are pending or shipped?",
            "How many purchase orders are pending?",
            "Count the big orders.",
        ],
    ),
    Family(
        [
            "List our {tier} customers in alphabetical order.",
            "Show me the {tier} customers, in alphabetical order.",
            "Who is in the {tier} tier? Names from A to Z.",
        ],
        'answer(sorted(c["name"] for c in list_customers(tier="{tier}")))',
        {"tier": ["gold", "silver", "standard"]},
        [
            "List our gold customers in reverse alphabetical order.",
            "List our non-gold customers in alphabetical order.",
            "List our German customers in alphabetical order.",
            "List our inactive customers in alphabetical order.",
            "Who is in the gold tier? Names from Z to A.",
        ],
    ),
    Family(
        [
            'How many notes mention "{word}"?',
            "How many of our notes mention '{word}'?",
            "Count the notes that have the word {word} in them.",
        ],
        'answer(len(search_notes("{word}")))',
        {"word": ["damaged", "recall", "delay", "matcha", "late", "increase", "cups"]},
        [
            'How many notes do not mention "damaged"?',
            'How many notes mention "damaged" twice?',
            'How many notes mention "damaged" or "late"?',
            'Which notes mention "damaged"?',
            'How many notes since March mention "damaged"?',
        ],
    ),
    Family(
        [
            "How many units of {sku} do we have on hand?",
            "Can you tell me how many units of {sku} we have on hand?",
            "What's the stock level of {sku}?",
        ],
        'answer(get_stock("{sku}")["on_hand"])',
        {"sku": SKUS},
        [
            "How many units of TEA-2 do we have on order?",
            "How many units of TEA-2 do we have on hand in the north?",
            "How many units of tea do we have on hand?",
            "What's the reorder level of TEA-2?",
            "How many cases of TEA-2 do we have on hand?",
        ],
    ),
    Family(
        [
            "What email do we have for {name}?",
            "Which email do we have for {name}?",
            "Look up the email address of {name}.",
        ],
        'found = [c for c in list_customers() if c["name"] == "{name}"]\nassert found, "No customer called {name}"\n'
        'answer(found[0]["email"])',
        {"name": NAMES},
        [
            "What email do we have for Mistwick Tea?",
            "What country do we have for Quillfern Hotel?",
            "What email do we have for Quillfern Hotel and Tindervale Books?",
            "What email do we have for C4?",
            "What email do we have for Everyone?",
        ],
    ),
    Family(
        [
            "Which products have fewer than {count} units on hand?",
            "Which products have less than {count} units on hand?",
            "List the SKUs whose stock is below {count}.",
        ],
        'answer([p["sku"] for p in list_products() if get_stock(p["sku"])["on_hand"] < {count}])',
        {"count": [5, 10, 15, 20, 25, 30, 50, 75, 100]},
        [
            "Which products have more than 20 units on hand?",
            "List the SKUs whose stock is above 20.",
            "Which products have no fewer than 20 units on hand?",
            "List the SKUs whose stock is at or below 18.",
            "List the SKUs whose stock is below 20%.",
        ],
    ),
    Family(
        [
            "Quote me {count} of {sku} in {currency}.",
            "Please quote {count} of {sku} in {currency}.",
            "What would {count} units of {sku} come to in {currency}?",
        ],
        'price = get_product("{sku}")["price"]\nanswer(round(convert({count} * price, "USD", "{currency}"), 2))',
        {"count": [3, 8, 12, 45, 60], "sku": SKUS, "currency": ["EUR", "GBP", "CAD"]},
        [
            "Quote me 45 of COF-1 in EUR at cost.",
            "Quote me 45 of COF-1 in EUR with 10% off.",
            "Quote me 45 of COF-1 in words.",
            "Quote me $45 of COF-1 in EUR.",
            "Quote me 45 of each in EUR.",
        ],
    ),
    Family(
        [
            "Set the price of {sku} to ${price}.",
            "Could you set the price for {sku} to ${price}?",
            "{sku} is now ${price}.",
        ],
        'answer(set_price("{sku}", {price})["price"])',
        {"sku": SKUS, "price": ["9.75", "12.50", "19", "25.00", "31.20"]},
        [
            "Don't set the price of SYR-1 to $9.75.",
            "Set the price of SYR-1 to €9.75.",
            "Set the price of SYR-1 to $9.75 if it is lower.",
            "Raise the price of SYR-1 by $9.75.",
            "SYR-1 is now $9.75?",
        ],
    ),
    Family(
        ["Refund order {order}.", "Please refund {order}", "Give the customer their money back for order {order}."],
        'answer(refund_order("{order}")["total"])',
        {"order": PAID},
        [
            "Cancel order O1013.",
            "Do not refund order O1013.",
            "Refund half of order O1013.",
            "Refund order O1013 and email the customer.",
            "Can we refund order O1013?",
        ],
    ),
    Family(
        [
            "Knock {percent}% off the price of {sku}.",
            "knock {percent} percent off the price of {sku}",
            "Discount {sku} by {percent}%.",
        ],
        'price = round(get_product("{sku}")["price"] * {kept}, 2)\nset_price("{sku}", price)\nanswer(price)',
        {"percent": [5, 10, 15, 20, 25], "sku": SKUS},
        [
            "Knock $15 off the price of CUP-1.",
            "Knock 15% off the cost of CUP-1.",
            "Mark up CUP-1 by 15%.",
            "Discount CUP-1 to 15%.",
            "Discount everything by 15%.",
        ],
    ),
    Family(
        ["Order {count} units of {sku}.", "I need you to order {count} units of {sku}.", "Buy in {count} more {sku}."],
        'answer(place_purchase_order("{sku}", {count})["cost_usd"])',
        {"count": [25, 30, 40, 48, 120], "sku": SKUS},
        [
            "Order 30 units of TEA-1 next week.",
            "Return 30 units of TEA-1.",
            "Order up to 30 units of TEA-1.",
            "Did we order 30 units of TEA-1?",
            "Order 30 units of TEA-1, unless some are on order.",
        ],
    ),
    Family(
        [
            "What were our sales in USD from {since} to {until}?",
            "What were sales in USD from {since} to {until}?",
            "Total up the orders dated {since} through {until}, in USD.",
        ],
        'orders = list_orders(since="{since}", until="{until}")\n'
        'answer(round(sum(convert(o["total"], o["currency"], "USD") for o in orders), 2))',
        {"since": ["2025-01-01", "2025-01-20", "2025-02-01"], "until": ["2025-02-28", "2025-03-31", "2025-04-15"]},
        [
            "What were our refunds in USD from 2025-01-01 to 2025-03-31?",
            "What were our average sales in USD from 2025-01-01 to 2025-03-31?",
            "What were our sales in USD from 2025-01-01 to today?",
            "What were our sales in USD from 2025-01-01 to 2025-03-31, leaving out cancelled orders?",
            "What were our sales in units from 2025-01-01 to 2025-03-31?",
        ],
    ),
    Family(
        [
            "What are the {count} most expensive {category} products?",
            "List the {count} most expensive {category} products.",
            "Top {count} in {category} by price.",
        ],
        'ranked = sorted(list_products("{category}"), key=lambda p: -p["price"])\n'
        'answer([p["sku"] for p in ranked[:{count}]])',
        {"count": [2, 3, 4], "category": CATEGORIES},
        [
            "What are the 2 least expensive tea products?",
            "Bottom 2 in tea by price.",
            "Top 2 in tea by cost.",
            "What are the 2 most expensive imported products?",
            "Top 2 in total by price.",
        ],
    ),
    Family(
        [
            "How much does customer {customer} owe us, in USD?",
            "How much does {customer} owe us in USD?",
            "Add up the unpaid orders of {customer} in USD.",
        ],
        'unpaid = [o for o in list_orders("{customer}") if not o["paid"] '
        'and o["status"] not in ("cancelled", "refunded")]\n'
        'answer(round(sum(convert(o["total"], o["currency"], "USD") for o in unpaid), 2))',
        {"customer": CUSTOMERS},
        [
            "Add up the paid orders of C3 in USD.",
            "How much do we owe customer C3, in USD?",
            "How much does supplier S2 owe us, in USD?",
            "How much did customer C3 owe us, in USD?",
            "How much does everyone owe us in USD?",
        ],
    ),
    Family(
        [
            "What's the margin on {sku} as a percentage?",
            "Give me the margin on {sku}, as a percentage.",
            "What percent of the price of {sku} is profit?",
        ],
        'p = get_product("{sku}")\nanswer(round((p["price"] - p["cost"]) / p["price"] * 100, 1))',
        {"sku": SKUS},
        [
            "What's the markup on EQP-1 as a percentage?",
            "What's the margin on EQP-1 as a fraction?",
            "What percent of the price of EQP-1 is cost?",
            "What percent of the cost of EQP-1 is profit?",
            "What's the margin on O1004 as a percentage?",
        ],
    ),
    Family(
        [
            "Convert {amount} {source} to {target}.",
            "Please convert {amount} {source} into {target}.",
            "How much is {amount} {source} in {target}?",
        ],
        'answer(convert({amount}, "{source}", "{target}"))',
        {"amount": [40, 99.5, 250, 1200], "source": ["USD", "GBP"], "target": ["EUR", "CAD"]},
        [
            "Convert 250 USD from EUR.",
            "Convert 250 USD to EUR and back.",
            "Convert 250k USD to EUR.",
            "How much was 250 USD in EUR?",
            "Convert 250 cents to EUR.",
        ],
    ),
    Family(
        [
            "Which orders are over {amount} in USD?",
            "Which orders are above {amount} in USD?",
            "Find the orders worth more than {amount} USD.",
        ],
        'answer([o["id"] for o in list_orders() if convert(o["total"], o["currency"], "USD") > {amount}])',
        {"amount": [300, 500, 750, 1000, 1500, 2000]},
        [
            "Which orders are under 500 in USD?",
            "Which orders are below 500 in USD?",
            "Which unpaid orders are over 500 in USD?",
            "Which orders are 420 or over in USD?",
            "Find the customers worth more than 500 USD.",
        ],
    ),
    Family(
        [
            "Email customer {customer} to say that order {order} has shipped.",
            "Please email {customer} to say order {order} has shipped.",
            "Let {customer} know by email that we shipped {order}.",
        ],
        'to = get_customer("{customer}")["email"]\n'
        'send_email(to, "Order {order} has shipped", "Your order {order} is on its way.")\nanswer(to)',
        {"customer": ["C1", "C2", "C3", "C4", "C6", "C7"], "order": ORDERS},
        [
            "Email customer C2 to say that order O1015 has not shipped.",
            "Email customer C2 to say that order O1015 has arrived.",
            "Email supplier S2 to say that order O1015 has shipped.",
            "Draft an email to customer C2 to say that order O1015 has shipped.",
            "Let C2 know by phone that we shipped O1015.",
        ],
    ),
]


def stream(seed: int = 0, each: int = 10) -> list[tuple[str, str]]:
    """Distinct goals in a random order, each with a plan that meets it. Every wording comes up, and so do manners."""
    chance, found = random.Random(seed), {}
    for number, family in enumerate(FAMILIES, 1):
        choices = [dict(zip(family.values, row, strict=True)) for row in product(*family.values.values())]
        while len(found) < number * each:
            values = chance.choice(choices)
            goal = family.wordings[len(found) % len(family.wordings)].format(**values)
            kept = (100 - values.get("percent", 0)) / 100
            found[chance.choice(MANNERS).format(goal)] = family.plan.format(kept=kept, **values)
    return chance.sample(list(found.items()), len(found))
