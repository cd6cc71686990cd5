"""Holding conversations side by side, and saving each as it ends."""

import asyncio
import json
import random
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_ai import direct
from pydantic_ai.messages import ModelRequest, ModelResponse, SystemPromptPart, TextPart, UserPromptPart
from pydantic_ai.models import Model

from benchmarks.outside.episode import MOST_CALLS, Log
from benchmarks.outside.metering import Metered, Stopped, connect, tapped_client
from benchmarks.outside.report import transcript
from benchmarks.outside.with_loop import Loop
from benchmarks.outside.with_surefoot import Surefoot
from surefoot.util import atomic

CONTENDERS = {"loop": Loop, "surefoot": Surefoot}


@dataclass(frozen=True, kw_only=True)
class Contest:
    """What to run, on which models, and where results go."""

    name: str
    benchmark: Any
    numbers: list[int]
    contenders: list[str]
    model: str
    url: str | None
    customer_model: str
    customer_url: str | None
    out: Path
    jobs: int


async def run(contest: Contest) -> bool:
    """Hold the conversations that have no saved result. False if a model's failure left one unfinished."""
    slots = asyncio.Semaphore(contest.jobs)

    async def one(contender: str, number: int) -> bool:
        path, title = contest.out / contest.name / contender / f"{number}.json", f"{contest.name} {number} {contender}"
        if path.exists():
            if (saved := json.loads(path.read_text(encoding="utf-8"))["model"]) != contest.model:
                raise ValueError(f"{path} is a result of {saved}. Give --out another folder for {contest.model}.")
            return True
        log = Log()
        result = {"benchmark": contest.name, "case": number, "contender": contender, "model": contest.model}
        async with slots:
            try:
                fault = await _converse(contest, number, contender, model, customer, log)
            except Exception as error:
                why = f"{type(error).__name__}: {error}"
                atomic.write_text(path.with_suffix(".txt"), transcript(title, log.entries, f"UNFINISHED: {why}"))
                print(f"{title}: unfinished, so run it again. {why}", file=sys.stderr)
                return False
        verdict = f"FAIL: {fault}" if fault else "pass"
        atomic.write_text(path.with_suffix(".txt"), transcript(title, log.entries, verdict))
        atomic.write_text(path, json.dumps(result | {"fault": fault, "log": log.entries}, indent=1))
        print(f"{title}: {verdict[:4]}, model calls: {len(log.of('request'))}", file=sys.stderr)
        return True

    async with tapped_client() as client:
        model = connect(contest.model, contest.url, client)
        customer = connect(contest.customer_model, contest.customer_url, client)
        numbers = random.Random(0).sample(contest.numbers, len(contest.numbers))  # Neighbours have the same tools.
        return all(await asyncio.gather(*(one(each, n) for n in numbers for each in contest.contenders)))


async def _converse(contest: Contest, number: int, contender: str, model: Model, customer: Model, log: Log) -> str:
    """Hold one conversation, and give its fault, if any."""

    async def ask_customer(messages: list[dict[str, str]]) -> str:
        response = await direct.model_request(Metered(customer, log, "customer"), list(map(_message, messages)))
        return response.text or ""

    def may_ask() -> bool:
        return not episode.is_over and len(log.of("request")) - before < MOST_CALLS

    episode, reply, before = contest.benchmark.episode(number, ask_customer), None, 0
    (folder := contest.out / contest.name / contender).mkdir(parents=True, exist_ok=True)
    agent = CONTENDERS[contender](episode, metered := Metered(model, log, "request", may_ask), log, folder)
    while (message := await episode.respond(reply)) is not None:
        log.add("user", text=message)
        before = len(log.of("request"))
        try:
            reply = await agent.reply(message or "(nothing)")
        except Stopped:
            break
        if metered.was_stopped:  # Surefoot gives a failed run where the loop raises.
            break
        if "reply" not in log.of("request")[-1]:
            raise ConnectionError(reply)
        log.add("agent", text=reply)
    if metered.was_stopped and not episode.is_over:
        return f"A turn needed more than {MOST_CALLS} model calls."
    return episode.fault()


def _message(message: dict[str, str]) -> ModelRequest | ModelResponse:
    if message["role"] == "assistant":
        return ModelResponse([TextPart(message["content"])])
    return ModelRequest([(SystemPromptPart if message["role"] == "system" else UserPromptPart)(message["content"])])
