"""Asks a model about two real tables, and scores its answers.

    SUREFOOT_TEST_DATA=FOLDER python benchmarks/tables.py [--model MODEL]

FOLDER/churn holds telco.csv, iranian.csv and expected.json, which gives rows and churned customers by group.
An answer is right if it has the expected value and came through a SQL step.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from surefoot import Agent
from surefoot.models.local.sources import FALLBACK
from surefoot.toolsets.folder import folder_tools


def questions(expected):
    """Each with its answer."""
    telco, iranian = expected["telco.csv"], expected["iranian.csv"]
    contract, internet, payment = (telco["by"][name] for name in ("Contract", "InternetService", "PaymentMethod"))
    complains, tariff, status, age = (iranian["by"][n] for n in ("Complains", "Tariff Plan", "Status", "Age Group"))
    return {
        "How many month-to-month customers in telco.csv churned?": contract["Month-to-month"]["churned"],
        "How many customers are there in telco.csv?": telco["rows"],
        "How many customers in telco.csv are on a two year contract?": contract["Two year"]["rows"],
        "In telco.csv, how many fiber optic customers churned?": internet["Fiber optic"]["churned"],
        "Count the customers in telco.csv who pay by mailed check and did not churn.": stayed(payment["Mailed check"]),
        "What percentage of customers in telco.csv churned?": 100 * rate(telco),
        "What is the churn rate of DSL customers in telco.csv, as a fraction?": rate(internet["DSL"]),
        "Which payment method has the most churned customers in telco.csv?": top(payment, lambda g: g["churned"]),
        "Which contract has the lowest churn rate in telco.csv?": top(contract, lambda group: -rate(group)),
        "How many customers in iranian.csv churned?": iranian["churned"],
        "How many customers in iranian.csv who complained churned?": complains["1"]["churned"],
        "How many customers in iranian.csv are on tariff plan 2?": tariff["2"]["rows"],
        "In iranian.csv, how many customers in age group 3 churned?": age["3"]["churned"],
        "How many customers with status 1 in iranian.csv did not churn?": stayed(status["1"]),
        "What percentage of customers with status 2 in iranian.csv churned?": 100 * rate(status["2"]),
        "Which age group has the most customers in iranian.csv?": top(age, lambda group: group["rows"]),
    }


def stayed(group):
    return group["rows"] - group["churned"]


def rate(group):
    return group["churned"] / group["rows"]


def top(groups, measure):
    return max(groups, key=lambda name: measure(groups[name]))


def matches(answer, wanted):
    if isinstance(wanted, float):  # It may be rounded to two decimals.
        return isinstance(answer, int | float) and abs(answer - wanted) <= 0.005
    return str(answer) == str(wanted)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=f"local:{FALLBACK}")
    model = parser.parse_args().model
    data = Path(os.environ.get("SUREFOOT_TEST_DATA", ""), "churn")
    if not (data / "expected.json").is_file():
        sys.exit("Set SUREFOOT_TEST_DATA to a folder that holds churn/expected.json.")
    asked = questions(json.loads((data / "expected.json").read_bytes()))
    score, times = 0, []
    with tempfile.TemporaryDirectory() as folder:  # The tools must not see the answers.
        for table in data.glob("*.csv"):
            shutil.copy(table, folder)
        agent = Agent(tools=folder_tools(folder), model=model, store=":memory:")
        for question, wanted in asked.items():
            start = time.perf_counter()
            run = agent.run(question)
            times.append(time.perf_counter() - start)
            queries = [step.arguments["query"] for step in run.steps if (step.tool, step.status) == ("sql", "done")]
            right = run.status == "done" and bool(queries) and matches(run.answer, wanted)
            score += right
            verdict = "right" if right else "WRONG" if run.status == "done" else "not sure"
            print(f"{verdict} {times[-1]:4.0f} s, {run.usage.model_calls} call(s): {question}")
            print(f"      {run.error or run.answer!r:.200}, for {wanted!r}", *queries, sep="\n      ", flush=True)
    print(f"{model}: {score} of {len(asked)} right.")
    print(f"First question, with loading: {times[0]:.0f} s. Median of the rest: {statistics.median(times[1:]):.0f} s.")


if __name__ == "__main__":
    main()
