"""Write a cited report on competitors. One turns out to have been bought, and the plan changes."""

import argparse
import sys
import tempfile
from pathlib import Path

from little_web import serving

from surefoot import Agent, folder_tools, web_tools
from surefoot.testing import ScriptedModel

HERE = Path(__file__).parent
GOAL = """We sell invoicing software. Search the web for our competitors, and compare their prices and numbers of
customers as they stand today. Cite a page for every fact. Save the report as report.md, and answer with it."""


def research(pages, folder, model):
    with serving(pages) as host:
        # The pages are on this machine, which a plan can reach only because it is allowed here.
        web = web_tools(search="searxng", search_url=f"http://{host}", allow_private=[host], hosts=[host])
        saving = [each for each in folder_tools(folder) if each.name == "write_file"]
        return Agent(web + saving, model=model, store=":memory:").run(GOAL)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="provider:name, or local")
    if not (model := parser.parse_args().model):
        print("These plans are written ones, not a model's. Pass --model to have a model plan.\n")
        model = ScriptedModel([plan.read_text() for plan in sorted(HERE.glob("plans/*.plan"))])
    folder = tempfile.mkdtemp(prefix="research-")
    run = research(HERE / "pages", folder, model)
    for step in run.steps:
        print(f"{step.status:8}{step.title or step.tool}  {step.arguments.get('url', '')}".rstrip())
    if run.status == "done":
        print(f"\n{run.answer}\nThe report is in {folder}")
    sys.exit(run.error)
