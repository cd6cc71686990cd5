"""What a world costs: loading its facts, and validating 100 steps.

python benchmarks/world.py [ROUNDS]
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from surefoot.world import load

DOMAIN = """(define (domain post) (:requirements :typing) (:types town parcel)
  (:predicates (road ?a ?b - town) (van ?t - town) (at ?p - parcel ?t - town) (held ?p - parcel))
  (:action drive :parameters (?a ?b - town) :precondition (and (van ?a) (road ?a ?b))
    :effect (and (not (van ?a)) (van ?b)))
  (:action take :parameters (?p - parcel ?t - town) :precondition (and (van ?t) (at ?p ?t))
    :effect (and (not (at ?p ?t)) (held ?p)))
  (:action leave :parameters (?p - parcel ?t - town) :precondition (and (van ?t) (held ?p))
    :effect (and (not (held ?p)) (at ?p ?t))))"""


def problem(towns: int, parcels: int) -> str:
    """Towns in a ring, with roads to the next five, and parcels that each go one town on."""
    roads = " ".join(f"(road t{a} t{(a + step) % towns})" for a in range(towns) for step in range(1, 6))
    return f"""(define (problem round) (:domain post)
      (:objects {" ".join(f"t{n}" for n in range(towns))} - town {" ".join(f"p{n}" for n in range(parcels))} - parcel)
      (:init (van t0) {roads} {" ".join(f"(at p{n} t{n})" for n in range(parcels))})
      (:goal (and {" ".join(f"(at p{n} t{n + 1})" for n in range(parcels))})))"""


def measure(name: str, work: Callable[[], object], rounds: int) -> None:
    walls, cpus = [], []
    for _ in range(rounds):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    print(f"{name}: {statistics.median(walls) * 1000:,.1f} ms, {statistics.median(cpus) * 1000:,.1f} ms of CPU")


def main(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        domain, task = Path(folder, "domain.pddl"), Path(folder, "problem.pddl")
        domain.write_text(DOMAIN)
        steps = [(f"(take p{n} t{n})", f"(drive t{n} t{n + 1})", f"(leave p{n} t{n + 1})") for n in range(33)]
        plan = [*(step for three in steps for step in three), "(drive t33 t34)"]
        for towns in (40, 4000):
            task.write_text(problem(towns, 33))
            measure(f"load {towns * 5 + 34:,} facts", lambda: load(domain, task), rounds)
            world = load(domain, task)
            assert world.validate(plan).valid
            measure(f"  validate {len(plan)} steps", lambda world=world: world.validate(plan), 10 * rounds)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
