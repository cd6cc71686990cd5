"""Small worlds that several test files use."""

from pathlib import Path

from surefoot import tool
from surefoot.world import World, action, load

FILES = Path(__file__).parent / "files"
ROADS = {("depot", "mill"): 2, ("mill", "shop"): 2, ("depot", "shop"): 7}
ROADS |= {(to, origin): length for (origin, to), length in ROADS.items()}


def paths(name):
    return [str(next(FILES.glob(f"{name}-{part}.*"))) for part in ("domain", "problem")]


def sample(name, **options):
    return load(*paths(name), **options)


@action(
    needs=["road(here, to)", "not closed(here, to)", "fuel >= road(here, to)"],
    effects=["here = to", "fuel -= road(here, to)"],
    cost="road(here, to)",
    duration="2 * road(here, to)",
)
def drive(to: str): ...


@action(needs="place(parcel) == here", effects="place(parcel) = 'van'", duration=1)
def pick_up(parcel: str): ...


@action(needs="place(parcel) == 'van'", effects="place(parcel) = here", duration=1)
def drop(parcel: str): ...


def delivery(facts=None, **options):
    usual = {"road": ROADS, "closed": [], "here": "depot", "fuel": 20, "place": {"p1": "depot", "p2": "mill"}}
    return World([drive, pick_up, drop], facts=usual | (facts or {}), objects={"parcel": ["p1", "p2"]}, **options)


def act(name, function=lambda: None, **rules):
    return action(**rules)(tool(function, name=name))


def puzzle(folder, pigeons=14):
    """More pigeons than holes: unsolvable, and far too large to prove so."""
    (folder / "d.pddl").write_text(
        """(define (domain roost) (:types pigeon hole) (:predicates (home ?p - pigeon) (taken ?h - hole))
           (:action land :parameters (?p - pigeon ?h - hole)
            :precondition (and (not (home ?p)) (not (taken ?h))) :effect (and (home ?p) (taken ?h))))"""
    )
    birds, holes = [f"p{n}" for n in range(pigeons)], [f"h{n}" for n in range(pigeons - 1)]
    (folder / "p.pddl").write_text(
        f"""(define (problem p) (:domain roost) (:objects {" ".join(birds)} - pigeon {" ".join(holes)} - hole)
            (:init) (:goal (and {" ".join(f"(home {each})" for each in birds)})))"""
    )
    return str(folder / "d.pddl"), str(folder / "p.pddl")
