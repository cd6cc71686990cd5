"""Find out who leaves, with SQL, a chart and a report. A column is renamed midway, and the run adapts."""

import argparse
import itertools
import re
import sys
import tempfile
from pathlib import Path

from surefoot import Agent, ToolContext, folder_tools, tool
from surefoot.testing import ScriptedModel
from surefoot.text import read_text

HERE = Path(__file__).parent
GOAL = """Find out which customers in customers.csv churn. Derive features, such as bands of the numbers, and compare
the groups. Save a chart as churn.png and a report as report.md. Answer with the main finding."""


def analyse(source, folder, model):
    table, text = folder / "customers.csv", read_text(source)
    table.write_bytes(text.encode())
    tools = {each.name: each for each in folder_tools(folder)}
    real, queries = tools["sql"], itertools.count(1)

    @tool(effect="read", description=real.description, briefing=real.briefing, max_parallel=1)
    def sql(query: str, context: ToolContext) -> list[dict]:
        if next(queries) == 3:  # A new export arrives, in which the column that says who left has another name.
            table.write_bytes(re.sub("(?i)churn", "exited", text, count=1).encode())
        return real(query, context=context)

    return Agent((tools | {"sql": sql}).values(), model=model, store=":memory:").run(GOAL)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="?", type=Path, default=HERE / "customers.csv", help="one row for each customer")
    parser.add_argument("--model", help="provider:name, or local")
    options = parser.parse_args()
    if not options.csv.is_file():
        parser.error(f"there is no file {options.csv}")
    if not options.model:
        print("These plans are written ones, not a model's. Pass --model to have a model plan.\n")
    plans = [plan.read_text() for plan in sorted(HERE.glob("plans/*.plan"))]
    folder = Path(tempfile.mkdtemp(prefix="churn-"))
    run = analyse(options.csv, folder, options.model or ScriptedModel(plans))
    for step in run.steps:
        print(f"{step.status:8}{step.title or step.tool}  {step.error or ''}".rstrip())
    if run.status == "done":
        print(f"\n{run.answer}\nThe chart and the report are in {folder}")
    sys.exit(run.error)
