"""Books a parcel through a form of several pages, in a real browser."""

import argparse
import sys
from pathlib import Path

from courier_site import serving

from surefoot import Agent, SurefootError, browser_tools, tool

GOAL = (
    "On the courier's site at {url}, book a fragile parcel of 4 kg for the next day, from Ada Moreau "
    "(ada@example.test) to 12 Rue d'Alsace, Besançon, if it costs 25 EUR at most. Give the reference and the price."
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="let this model plan, in place of the written plan")
    parser.add_argument("--show", action="store_true", help="open the browser's window")
    options = parser.parse_args()

    with serving() as site:

        @tool(effect="read")
        def site_address() -> str:
            """The address of the courier's site."""
            return site.url

        browser = browser_tools(hosts=["127.0.0.1"], headless=not options.show)
        agent = Agent([site_address, *browser], model=options.model, store=":memory:")
        plan = None if options.model else Path(__file__).with_name("plan.txt").read_text("utf-8")
        run = agent.run(GOAL.format(url=site.url), plan=plan)

    for step in run.steps:
        print(f"{step.status:8}{step.tool:20}{step.title}")
    print("The site received:", site.bookings)
    if run.status != "done":
        sys.exit(run.error or run.pending[0].message)
    print(run.answer)


if __name__ == "__main__":
    try:
        main()
    except SurefootError as error:
        sys.exit(str(error))
