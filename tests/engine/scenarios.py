"""Random runs for the crash simulation: the plans, and what a planner would reply after each way in which one ends.

Every change carries a tag that no other has, so a repeated one shows. Whatever the order in which parallel steps
finish, a scenario has one answer and one set of effects.
"""

import random

ACCOUNTS = "abc"
NAMES = ("x", "y", "z")


class Scenario:
    def __init__(self, seed):
        self.seed = seed
        self._random = random.Random(seed)
        self._tags = 0
        self._is_full = seed % 3 == 2  # It also has functions, `while`, `finally`, sleeps and chance.
        self.approve = self._pick("never", "never", "writes", "plan")
        self.step_budget = self._pick(None, None, None, 5)
        self.undo = self._chance(0.25)
        self.prompt_person = self._chance(0.4)  # One who decides while the run is still going.
        self.shared_commits = self._chance(0.5)  # As in a long run, where fast reads share a commit.
        self.replies = {}  # By the tag in the reason why the last plan ended, or in the goal of a nested plan.
        self.edits = {}  # By the tag of a plan that the person will edit.
        self.first = self._plan(["x, y, z = 1, 2, 3"], self._pick(0, 0, 1, 1, 2))

    def _pick(self, *choices):
        choice = self._random.choice(choices)
        return choice() if callable(choice) else choice

    def _chance(self, odds):
        return self._random.random() < odds

    def _tag(self):
        self._tags += 1
        return self._last_tag

    @property
    def _last_tag(self):
        return f"t{self._tags}t"

    # Plans

    def _plan(self, start, more):
        lines = [*start, *self._block(0, "", self._random.randint(1, 3)), *self._ending(more)]
        return self._perhaps_corrected("\n".join(lines), 'answer("forbidden")')

    def _perhaps_corrected(self, text, ending):
        if self.approve == "never" or self._chance(0.7):
            return text
        tag = self._tag()
        (self.edits if self._chance(0.5) else self.replies)[tag] = text
        return f'v = balance("a")\nmail("{tag} forbidden", v)\n{ending}'

    def _ending(self, more):
        if not more:
            return ['answer([x, y, z, balance("a"), balance("b"), balance("c")])']
        tag = self._tag()
        if self._chance(0.3):
            self.replies[tag] = self._plan([], more - 1)
            return [f'replan("{tag}", x)']
        self.replies[tag] = "\n".join(self._failing(more - 1))
        return [f'replan("{tag}")']

    def _failing(self, more):
        """The next plan repeats changes that are finished, and two that may have been made beside the failure."""
        tag, (failing, *others) = self._tag(), self._random.sample(ACCOUNTS, 3)
        first = self._tag()
        before = [f'mail("{first}", len(think("Describe it", x)))', self._change(self._pick(*ACCOUNTS), "4", "")]
        beside = [self._change(account, "5", "") for account in others]
        failure, retry = self._pick(
            (
                f'decline("{failing}", "{tag}")',
                f'try:\n    decline("{failing}", "caught")\nexcept ValueError:\n    pass',
            ),
            (f'wire("{failing}", 9, "{tag} forbidden")', f'wire("{failing}", 9, "{self._tag()}")'),
            (f'assert balance("a") < 0, "{tag}"', None),
        )
        if retry:
            self.replies[tag] = self._plan([*before, retry, *beside], more)
        else:  # It is no rerun, so it goes back to its author.
            self.replies[tag] = "\n".join([*before, *beside, 'answer("forbidden")'])
            self.replies[first] = self._plan(beside, more)
        return [*before, failure, *beside, f'mail("{tag} forbidden", 0)', 'answer("forbidden")']

    def _failure(self, account, tag, loop):
        return self._pick(
            f'decline("{account}", "{tag}")',
            f'decline("{account}", "{tag}")',
            f'wire("{account}", 9, "{tag} forbidden")',
            f'{"unused" if loop else "z"} = broken("{tag}")',  # In a loop, a patch would leave z unbound.
        )

    # Statements. `loop` is the text that tells one pass of the loops around them from another.

    def _block(self, depth, loop, length=None):
        count = length or self._random.randint(1, 2)
        return [line for _ in range(count) for line in self._statement(depth, loop)]

    def _statement(self, depth, loop):
        def suite(header, loop=loop):
            return [header, *(f"    {line}" for line in self._block(depth + 1, loop))]

        if self._is_full and depth < 2 and self._chance(0.4):
            return self._full_statement(depth, loop, suite)
        if depth > 1 or self._chance(0.75):
            return [self._simple(loop)]
        index = f"i{depth}"
        return self._pick(
            lambda: suite(f"if {self._value()} % 2:") + suite("else:"),
            lambda: suite(f"for {index} in range(2):", f"{loop} {{{index}}}"),
            lambda: ["try:", f'    decline("{self._pick(*ACCOUNTS)}", "caught")', *suite("except ValueError:")],
        )

    def _full_statement(self, depth, loop, suite):
        index, function, account = f"i{depth}", f"f{self._tag()}", self._pick(*ACCOUNTS)
        inner = f"{loop} {{{index}}}"

        def called_twice():
            header, *body = suite(f"def {function}({index}):", inner)
            calls = self._pick(f"x = sum([{function}(0), {function}(1)])", f"{function}(0); {function}(1)")
            return [header, "    global x, y, z", *body, f"    return {self._value()}", calls]

        def cleaned_up():
            body = [f'    decline("{account}", "caught")', "finally:", f"    {self._change(account, '2', loop)}"]
            return ["try:", *(f"    {line}" for line in ["try:", *body]), *suite("except ValueError:")]

        def drawn():
            """What is drawn differs from run to run, but a run that drew again would not find its own entry."""
            draw = self._pick("random.randrange(10**12)", "uuid.uuid4().int")
            return [f"drawn = {draw}", f'assert keep(f"{self._tag()}{loop}", drawn) == drawn']

        return self._pick(
            called_twice,
            called_twice,
            lambda: [f"{index} = 0", *suite(f"while {index} < 2:", inner), f"    {index} += 1"],
            lambda: ["try:", f"    {self._change(account, '3', loop)}", *suite("finally:")],
            cleaned_up,
            drawn,
            lambda: ["time.sleep(0.01)"],
        )

    def _simple(self, loop):
        name, account = self._pick(*NAMES), self._pick(*ACCOUNTS)
        return self._pick(
            *[lambda: self._change(account, self._value(), loop)] * 4,
            lambda: f"{name} = {self._change(account, self._value(), loop)}",
            lambda: f'{name} = sum([pay(each, x, f"{self._tag()}{loop} {{each}}") for each in "{ACCOUNTS}"])',
            lambda: f'mail(f"{self._tag()}{loop}", {self._value()})',
            lambda: f"{name} = {self._value()}",
            lambda: f'{name} = ask("How many?", returns=int)',
            *[lambda: self._patched(account, loop)] * 2,
            lambda: self._nested(name) if not loop else "pass",
        )

    def _value(self):
        return self._pick(
            *NAMES,
            *[lambda: f'balance("{self._pick(*ACCOUNTS)}")'] * 3,
            lambda: f'flaky("{self._tag()}")',
            lambda: f'len(think("Describe it", {self._pick(*NAMES)}))',
        )

    def _change(self, account, amount, loop):
        tool, trouble = self._pick("pay", "pay", "label", "wire"), self._pick("", "", "", " lost", " unsent", " busy")
        return f'{tool}("{account}", {amount}, f"{self._tag()}{loop}{trouble}")'

    def _patched(self, account, loop):
        tag = self._tag()
        change = self._change(account, "6", loop)
        if loop:  # In a later pass the patch looks like a repeat, and goes back to its author, who does mean it.
            self.replies[self._last_tag] = f"again({change})\ncarry_on()"
        patch = f"{change}\ncarry_on()"
        self.replies[tag] = patch if loop else self._perhaps_corrected(patch, "carry_on()")
        return self._failure(account, tag, loop)

    def _nested(self, name):
        tag = self._tag()
        if self._chance(0.5):
            return f'{name} = len(delegate("Pay {tag}", tools=["pay"]))'
        self.replies[tag] = f'{self._change("a", "7", "")}\n{self._change("b", "8", "")}\nanswer(balance("a"))\n'
        return f'{name} = subplan("Settle {tag}")'
