"""Recovery from a failure, judged by what was meant.

A case is a sequence of meant effects, a plan for them, and troubles on the way. After each trouble an author writes a
later plan in one of the styles that models and people use. Author and person answer every question truthfully.
"""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, field, replace

from surefoot import Agent, Approve, DidNotHappen, Edit, Happened, tool
from surefoot.testing import ScriptedModel

STYLES = ("rerun", "rest", "patch", "edit", "other", "other rest")
SUBJECTS = {"add": ["fig", "pear"], "toggle": [None], "cd": [".."], "pay": ["ana", "bo"], "mail": ["ana", "bo"]}
COMPUTED = ('think("Write a welcome")', 'f"Welcome, at {datetime.now()}"', 'f"Welcome, no. {count() + 1}"')
# A statement that stops a plan between two effects, and what its author puts in its place.
PROBES = {
    'assert look("{0}"), "it is ready"': 'assert look("{0}"), "it is ready"',
    'seen = fetch("{0}")': 'seen = fetch("{0}")',
    'seen = {{"id": count()}}["di"]': 'seen = {{"id": count()}}["id"]',
    'replan("{0}", count())': "seen = count()",
}
# Whether the effect is made, and how the tool ends.
TROUBLES = {
    "refusal": (False, ValueError),
    "error as a value": (False, None),
    "unknown error before": (False, RuntimeError),
    "time-out before": (False, TimeoutError),
    "time-out after": (True, TimeoutError),
    "unknown error after": (True, RuntimeError),
}


@dataclass(eq=False)
class Effect:
    tool: str
    subject: str | None

    @property
    def key(self):
        return self.tool, self.subject


@dataclass
class Block:
    """Some effects of one tool in one of the forms in which plans make them, or else a probe."""

    effects: list[Effect] = field(default_factory=list)
    form: str = "lines"
    probe: tuple[str, str] | None = None

    def call(self, subject, text):
        name = self.effects[0].tool
        given = {"toggle": "", "pay": f"{subject}, 5", "mail": f"{subject}, {text}"}.get(name, subject)
        return f"{name}({given})"

    def lines(self, text):
        if self.probe:
            return [self.probe[0]]
        subjects = [each.subject for each in self.effects]
        calls, looped = [self.call(repr(each), text) for each in subjects], self.call("each", text)
        match self.form:
            case "range" if len(set(subjects)) == 1:
                return [f"for _ in range({len(calls)}):", f"    {calls[0]}"]
            case "loop" | "range":
                return [f"for each in {subjects}:", f"    {looped}"]
            case "named loop":
                return [f"todo = {subjects}", "for each in todo:", f"    {looped}"]
            case "comprehension":
                return [f"made = [{looped} for each in {subjects}]"]
            case "list":
                return [f"made = [{', '.join(calls)}]"]
            case "names":
                named = [
                    [f"who = {each!r}", f"text = {text}"][: 1 + (self.effects[0].tool == "mail")] for each in subjects
                ]
                return [line for lines in named for line in (*lines, self.call("who", "text"))]
        return calls


class Case:
    def __init__(self, seed):
        self.random = luck = random.Random(seed)
        names = luck.sample(list(SUBJECTS), luck.randint(1, 3))
        runs = [luck.choice(names) for _ in range(luck.randint(1, 4))]
        self.meant = [Effect(name, luck.choice(SUBJECTS[name])) for name in runs for _ in range(luck.randint(1, 3))]
        self.text = luck.choice(COMPUTED)
        self.blocks = self._blocks(self.meant)
        self.by_person, self.edited = luck.random() < 0.25, None
        self.troubles, self.made, self.probed = {}, [], set()
        for number in range(luck.choice([1, 1, 2])):
            if luck.random() < 0.3:
                probe = tuple(each.format(number) for each in luck.choice(list(PROBES.items())))
                self.blocks.insert(luck.randint(1, len(self.blocks)), Block(probe=probe))
            else:
                self.troubles[luck.choice(self.meant)] = luck.choice(list(TROUBLES))
        self.troubled = []  # The effects that have failed since the last plan, or that a patch has yet to see to.
        self.verdicts = {}  # By a tool and its subject: whether its last troubled call took effect.
        self.styles, self.questions, self.doubts, self.plans = [], 0, 0, []

    def _blocks(self, effects):
        blocks = []
        for _, same in itertools.groupby(effects, lambda each: each.tool):
            left = list(same)
            while left:
                size = self.random.randint(1, len(left))
                form = self.random.choice(
                    ["lines", "lines", "names", "range", "loop", "named loop", "comprehension", "list"]
                )
                blocks.append(Block(left[:size], form))
                del left[:size]
        return blocks

    # The world

    def unmade(self):
        counts, left = Counter(self.made), []
        for effect in self.meant:
            counts[effect.key] -= 1
            left += [effect] * (counts[effect.key] < 0)
        return left

    def _make(self, *key):
        effect = next((each for each in self.unmade() if each.key == key), None)
        is_made, error = TROUBLES.get(trouble := self.troubles.pop(effect, None), (True, None))
        self.made += [key] * is_made
        if trouble is None:
            return len(self.made)
        self.verdicts[key] = is_made
        if error is not TimeoutError:  # That is for the person, and the plan goes on.
            self.troubled = sorted([*self.troubled, effect], key=self.meant.index)
        if error:
            raise error(trouble)
        return {"error": trouble}

    def tools(self):
        async def add(item: str):
            return self._make("add", item)

        async def toggle():
            return self._make("toggle", None)

        async def cd(folder: str):
            return self._make("cd", folder)

        async def pay(to: str, amount: int):
            return self._make("pay", to)

        async def mail(to: str, text: str):
            return self._make("mail", to)

        async def count() -> int:
            return len(self.made)

        async def look(name: str) -> bool:
            was_seen = name in self.probed
            self.probed.add(name)
            return was_seen

        async def fetch(name: str) -> None:
            if not await look(name):
                raise LookupError("not yet")

        changes = [tool(each, retries=0) for each in (add, toggle, cd, mail)]
        reads = [tool(each, effect="read") for each in (count, look, fetch)]
        return [*changes, tool(pay, resource="account:{to}", retries=0), *reads]

    # The author

    def reply(self, prompt):
        if "# Goal" not in prompt:
            return f"Welcome, in wording {self.random.random()}"
        _, has_progress, progress = prompt.rpartition("# Progress\n")
        ending = progress.rpartition("```")[2].strip().partition("\n\n")[0]
        if not has_progress:
            plan = self._plan(self.blocks)
        elif "already done" in ending or "may repeat" in ending:
            plan = self.answer()
        else:
            plan = self._later(ending, may_patch="carry_on()" in progress.rpartition("```")[2])
        self.plans.append(plan)
        return plan

    def _plan(self, blocks):
        self.blocks = blocks
        return "\n".join([*(line for block in blocks for line in block.lines(self.text)), 'answer("done")'])

    def answer(self):
        """To a question about repeats: what is made is left out, and all the rest is meant."""
        self.questions += 1
        calls = [Block([each]).lines(self.text)[0] for each in self.unmade()]
        self.blocks, self.troubled = None, []
        return "\n".join([*(f"again({call})" for call in calls), 'answer("done")'])

    def _later(self, ending, may_patch):
        troubled, *others = self.troubled or [None]  # Of two that overlap, the plan stops at the earlier.
        self.troubled, left = [], self.unmade()
        if self.blocks is None:  # Its last plan was an answer, which it writes anew for what is left.
            self.questions -= 1
            return self.answer()
        failed = self._failed(ending)
        if failed and failed.probe:
            failed.probe = failed.probe[1], failed.probe[1]
        # It cannot see whether a call that failed took effect, and mostly takes it that it did not.
        if troubled and troubled not in left and "may have taken effect" in ending and self.random.random() < 0.7:
            left = [each for each in self.meant if each in left or each is troubled]
        style = self.random.choice([each for each in STYLES if each != "patch" or (may_patch and failed)])
        self.styles.append(style)
        if style == "patch":
            self.troubled = [troubled, *others] if troubled and failed.probe else others
            return f"{self._patch(failed, troubled, left)}\ncarry_on()"
        if style == "edit" and (open_ := self.unmade()):
            self._edit(self.random.choice(open_))
        if style in ("rerun", "edit"):
            return self._plan(self.blocks)
        if style == "rest":
            blocks = (replace(block, effects=[each for each in block.effects if each in left]) for block in self.blocks)
            return self._plan([block for block in blocks if block.effects])
        planned = [each for block in self.blocks for each in block.effects]
        return self._plan(self._blocks(left if style == "other rest" else planned))

    def _failed(self, ending):
        """The block in which the plan stopped."""
        if "asks you to go on" in ending:
            return next(block for block in self.blocks if block.probe and block.probe[0].startswith("replan"))
        line = int(ending.partition("line ")[2].partition(":")[0])
        for block in self.blocks:
            if line <= len(lines := block.lines(self.text)):
                self.statement = lines[line - 1].strip()
                return block
            line -= len(lines)
        return None

    def _patch(self, failed, troubled, left):
        if failed.probe:
            return failed.probe[0]
        if failed.form in ("comprehension", "list") and self.random.random() < 0.5:
            rest = replace(failed, effects=[each for each in failed.effects if each in left])
            return rest.lines(self.text)[0] if rest.effects else "pass"
        return self.statement if troubled in left or failed.form in ("comprehension", "list") else "pass"

    def _edit(self, effect):
        """It changes its mind about an effect that has not been made."""
        if effect.tool in ("add", "mail"):
            effect.subject = self.random.choice([*SUBJECTS[effect.tool], "plum"])

    # The person

    def decision(self, request):
        if request.kind == "in_doubt":
            self.doubts += 1
            return (
                Happened(0)
                if self.verdicts[request.tool, next(iter(request.arguments.values()), None)]
                else DidNotHappen()
            )
        if request.kind == "stuck":
            return Edit(self.answer()) if request.plan else None
        is_own, self.edited = request.plan == self.edited, request.plan  # After its patch, the rest is still asked.
        return Edit(request.plan) if self.styles and request.plan and not is_own else Approve()

    def run(self):
        approve = "writes" if self.by_person else "never"
        self.agent = agent = Agent(self.tools(), model=ScriptedModel(self.reply), store=":memory:", approve=approve)
        run = agent.run("Make the effects")
        while run.status == "waiting" and (decision := self.decision(run.pending[0])):
            agent.decide(run.id, run.pending[0].id, decision)
            run = agent.resume(run.id)
        return run

    @property
    def is_exact(self):
        """Payments to different people may overlap, so only their order among the other effects counts."""

        def in_order(keys):
            return [
                sorted(same) if pays else list(same)
                for pays, same in itertools.groupby(keys, lambda key: key[0] == "pay")
            ]

        return in_order(self.made) == in_order(each.key for each in self.meant)


def outcomes(seeds):
    """Counts, and the seeds of the cases that were done with other effects than the meant ones."""
    counts, wrong = Counter(), []
    for seed in seeds:
        run = (case := Case(seed)).run()
        is_plain_rerun = set(case.styles) == {"rerun"} and not any("replan(" in plan for plan in case.plans)
        wrong += [seed] * (run.status == "done" and not case.is_exact)
        counts.update(
            {
                "cases": 1,
                "done": run.status == "done",
                "with a question to the author": case.questions > 0,
                "with a doubt for a person": case.doubts > 0,
                "with neither": not case.questions and not case.doubts,
                "plain reruns": is_plain_rerun,
                "plain reruns with a question": is_plain_rerun and case.questions > 0,
            }
        )
    return counts, wrong
