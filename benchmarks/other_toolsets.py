"""Two toolsets that no prompt or grammar was tuned on, a clinic and a code forge, with goals for each.

All is model-written.
"""

from typing import Literal, TypedDict


class Vet(TypedDict):
    id: str
    name: str
    speciality: str
    hourly_rate: float


class Pet(TypedDict):
    id: str
    name: str
    species: str
    weight_kg: float
    owner_phone: str


class Visit(TypedDict):
    id: str
    pet_id: str
    vet_id: str
    day: str
    minutes: int
    state: Literal["booked", "done", "cancelled"]


def clinic(log):
    vets = [
        Vet(id=f"V{n}", name=name, speciality=field, hourly_rate=rate)
        for n, (name, field, rate) in enumerate(
            [("Ida Moen", "surgery", 120.0), ("Raj Patel", "dental", 90.0), ("Lea Frank", "general", 60.0)], 1
        )
    ]
    pets = [
        Pet(id=f"P{n}", name=name, species=kind, weight_kg=kg, owner_phone=f"555-010{n}")
        for n, (name, kind, kg) in enumerate(
            [
                ("Biscuit", "dog", 21.5),
                ("Miso", "cat", 4.2),
                ("Thumper", "rabbit", 1.8),
                ("Juno", "dog", 33.0),
                ("Pickle", "cat", 5.6),
            ],
            1,
        )
    ]
    visits = [
        Visit(id=f"A{n}", pet_id=f"P{pet}", vet_id=f"V{vet}", day=f"2026-03-{day:02}", minutes=minutes, state=state)
        for n, (pet, vet, day, minutes, state) in enumerate(
            [
                (1, 3, 2, 30, "done"),
                (2, 2, 3, 45, "done"),
                (4, 1, 5, 90, "done"),
                (1, 2, 9, 20, "cancelled"),
                (5, 3, 12, 15, "done"),
                (4, 3, 20, 30, "booked"),
                (2, 1, 21, 60, "booked"),
                (1, 3, 24, 15, "booked"),
            ],
            10,
        )
    ]

    def get_vet(vet_id: str) -> Vet:
        """Get a vet by id, such as "V1"."""
        return _find(vets, "id", vet_id)

    def get_pet(pet_id: str) -> Pet:
        """Get a pet by id, such as "P1"."""
        return _find(pets, "id", pet_id)

    def list_pets(species: str | None = None) -> list[Pet]:
        """List pets, optionally of one species (dog, cat, rabbit)."""
        return [dict(pet) for pet in pets if species in (None, pet["species"])]

    def list_visits(vet_id: str | None = None, pet_id: str | None = None) -> list[Visit]:
        """List visits, oldest first, optionally of one vet or one pet."""
        return [dict(v) for v in visits if vet_id in (None, v["vet_id"]) and pet_id in (None, v["pet_id"])]

    def cancel_visit(visit_id: str) -> Visit:
        """Cancel a booked visit, such as "A10", and return it."""
        visit = _find(visits, "id", visit_id)
        log.append(["cancel_visit", {"visit_id": visit_id}])
        return visit | {"state": "cancelled"}

    def record_weight(pet_id: str, weight_kg: float) -> Pet:
        """Record a pet's new weight and return the pet."""
        pet = _find(pets, "id", pet_id)
        log.append(["record_weight", {"pet_id": pet_id, "weight_kg": weight_kg}])
        return pet | {"weight_kg": weight_kg}

    return [get_vet, get_pet, list_pets, list_visits], [cancel_visit, record_weight]


class Ticket(TypedDict):
    number: int
    title: str
    open: bool
    assignee: str | None
    points: int
    labels: list[str]


class Person(TypedDict):
    login: str
    full_name: str
    team: str


def forge(log):
    people = [
        Person(login=login, full_name=name, team=team)
        for login, name, team in [
            ("amy", "Amy Osei", "web"),
            ("bo", "Bo Lindqvist", "core"),
            ("cruz", "Cruz Ortega", "core"),
        ]
    ]
    tickets = [
        Ticket(number=n, title=title, open=is_open, assignee=who, points=points, labels=labels.split())
        for n, (title, is_open, who, points, labels) in enumerate(
            [
                ("Login loops", True, "amy", 3, "bug ui"),
                ("Slow export", True, "bo", 8, "bug speed"),
                ("Dark theme", False, "amy", 5, "ui"),
                ("Crash on save", True, None, 2, "bug"),
                ("Cache index", True, "cruz", 13, "speed"),
                ("Typo in help", False, "bo", 1, "docs"),
                ("Retry uploads", True, "bo", 5, "bug"),
            ],
            41,
        )
    ]

    def ticket(number: int) -> Ticket:
        """Fetch one ticket."""
        return _find(tickets, "number", number)

    def search_tickets(label: str | None = None, only_open: bool = False) -> list[Ticket]:
        """Find tickets. `assignee` is a login, or None."""
        return [dict(t) for t in tickets if label in (None, *t["labels"]) and (t["open"] or not only_open)]

    def whois(login: str) -> Person:
        """Look a person up."""
        return _find(people, "login", login)

    def assign(number: int, login: str) -> Ticket:
        """Give a ticket to someone."""
        found = ticket(number) | {"assignee": whois(login)["login"]}
        log.append(["assign", {"number": number, "login": login}])
        return found

    def close(number: int) -> Ticket:
        """Close a ticket."""
        found = ticket(number) | {"open": False}
        log.append(["close", {"number": number}])
        return found

    return [ticket, search_tickets, whois], [assign, close]


def _find(records, key, value):
    for record in records:
        if record[key] == value:
            return dict(record)
    raise ValueError(f"no record has {key} {value!r}")


GOALS = {  # Each with its answer, and any writes.
    clinic: [
        ("How heavy is P4, in kilograms? A number.", 33.0),
        ("What number do I ring for the owner of Miso?", "555-0102"),
        ("Name our cats, as a list from A to Z.", ["Miso", "Pickle"]),
        ("How many visits does V3 still have booked?", 2),
        ("Call off visit A16 and tell me which day it was on.", "2026-03-21", ["cancel_visit", {"visit_id": "A16"}]),
        (
            "P1 has put on 1.5 kg. Record that, and answer with the new weight.",
            23.0,
            ["record_weight", {"pet_id": "P1", "weight_kg": 23.0}],
        ),
        ("Which vet saw P5? Give me the name.", "Lea Frank"),
        ("Which pets have a visit booked? A sorted list of their names.", ["Biscuit", "Juno", "Miso"]),
        ("What have the visits that are done earned, at each vet's hourly rate? A number.", 292.5),
        (
            "Give me a dict of species to the total weight of those pets, rounded to one decimal.",
            {"dog": 54.5, "cat": 9.8, "rabbit": 1.8},
        ),
    ],
    forge: [
        ("What is ticket 45 called?", "Cache index"),
        ("Is ticket 43 still open? True or false.", False),
        ("Who is working on ticket 42? Give me their full name.", "Bo Lindqvist"),
        ("How many points do the open bugs add up to?", 18),
        (
            "Hand ticket 44 to cruz, and answer with its title.",
            "Crash on save",
            ["assign", {"number": 44, "login": "cruz"}],
        ),
        ("Which ticket is worth the most points? Its number.", 45),
        ("List the numbers of the tickets that nobody has taken.", [44]),
        ("How often is each label used? A dict of label to count.", {"bug": 4, "ui": 2, "speed": 2, "docs": 1}),
        ("Which open tickets are with someone in the core team? A list of their numbers, lowest first.", [42, 45, 47]),
        (
            "Close every open ticket labelled speed. Answer with how many you closed.",
            2,
            ["close", {"number": 42}],
            ["close", {"number": 45}],
        ),
    ],
}


def cases(toolset):
    """Its goals, as rows like the shop's."""
    return [
        {"id": f"{toolset.__name__}-{number:02}", "goal": goal, "answer": answer, "writes": writes, "toolset": toolset}
        for number, (goal, answer, *writes) in enumerate(GOALS[toolset], 1)
    ]
