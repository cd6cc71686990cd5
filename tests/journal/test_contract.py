"""What every store must do. A new kind of store joins by adding its location to the `store` fixture."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import count
from random import Random

import pytest

from surefoot import RunBusy, SurefootError
from surefoot import events as e
from surefoot.journal import open_store
from surefoot.journal.leases import Lease
from surefoot.journal.notes import memory_prefix
from surefoot.journal.store import KeyTaken, NoSuchRun, TurnTaken

NOON = datetime(2030, 1, 1, 12, 0, 0, 123456, UTC)


@pytest.fixture(params=["memory", "file", "postgres"])
def store(request, tmp_path):
    local = {"memory": ":memory:", "file": tmp_path / "runs.db"}
    store = open_store(local.get(request.param) or request.getfixturevalue("database"))
    yield store
    store.close()


@pytest.fixture
def expire_at_once(store, monkeypatch):
    monkeypatch.setattr(store, "lease_seconds", -1)


def at(seq, event=None, run_id="run"):
    return replace(event or e.RunResumed(), run_id=run_id, seq=seq, time=NOON)


def decided(seq, request="q1"):
    return at(seq, e.Decided(request=request, decision="approve", by="ops"))


def begin(store, run_id="run", lease=None):
    lease = lease or Lease.new()
    store.create(run_id, f"goal of {run_id}", lease, [at(1, e.RunStarted(), run_id)])
    return lease


def end(store, run_id, status):
    lease = begin(store, run_id)
    store.append(run_id, lease, [at(2, run_id=run_id)], status, sync=False)
    store.release(run_id, lease)


@pytest.mark.parametrize(
    "value",
    [
        0,
        False,
        "",
        "nul \0, lone \ud800 and 🍐",
        {"$": "blob", "v": "not one"},
        [{"$": "blob", "v": "x" * 2000}],
        {(1, 2): {date(2030, 1, 1)}, "bytes": b"\xff" * 5000, "big": 10**5000},
    ],
    ids=count(),
)
def test_events_come_back_as_they_went_in(store, value):
    lease = begin(store)
    events = [
        at(2, e.StepStarted(step="1.1", tool="t", arguments={"a": value, "b": "x" * 3000})),
        at(3, e.StepStarted(step="1.2", tool="t", arguments={'odd "name"': value, "$": "blob"})),
        at(4, e.StepFinished(step="1.1", result=value)),
    ]
    store.append("run", lease, events, "running", sync=True)
    assert store.load("run", after=1) == events
    assert type(store.load("run", after=3)[0].result) is type(value)


@pytest.mark.parametrize("seq", [1, 3])
def test_an_append_names_the_number_that_it_expects(store, seq):
    lease = begin(store)
    with pytest.raises(RunBusy):
        store.append("run", lease, [at(seq)], "done", sync=False)
    assert (len(store.load("run")), store.runs()[0].status) == (1, "running")


def test_an_append_is_all_or_nothing(store):
    lease = begin(store)
    with pytest.raises(SurefootError):
        store.append("run", lease, [at(2), at(2)], "running", sync=False)
    assert len(store.load("run")) == 1


@pytest.mark.parametrize("machine", [None, "another"])
def test_a_run_with_a_live_owner_is_busy(store, machine):
    lease = Lease.new()
    begin(store, lease=replace(lease, machine=machine or lease.machine))
    with pytest.raises(RunBusy):
        store.acquire("run", Lease.new())


@pytest.mark.parametrize("how", ["released", "dropped", "dead", "its id reused"])
def test_a_run_is_taken_at_once_from_an_owner_that_is_gone(store, how):
    changes = {"dead": {"pid": 2**22 + 1}, "its id reused": {"pid": 1, "born": -99}}
    lease = begin(store, lease=replace(Lease.new(), **changes.get(how, {})))
    if how == "released":
        assert store.release("run", lease) == []
    elif how == "dropped":
        lease.drop()
    assert store.acquire("run", Lease.new()) is None


def test_an_owner_whose_lease_has_expired_is_named_and_fenced_out(store, expire_at_once):
    stale, successor = begin(store), Lease.new()
    assert store.acquire("run", successor) == stale
    assert store.post("run", "q1", decided(2), "running")
    for act in (lambda *given: store.append(*given, [at(2)], "done", sync=True), store.release):
        with pytest.raises(RunBusy):
            act("run", stale)
    assert store.release("run", successor) == [decided(2)]


def test_an_append_with_no_events_renews_the_lease(store, expire_at_once, monkeypatch):
    lease = begin(store)
    monkeypatch.undo()
    store.append("run", lease, [], "running", sync=False)
    with pytest.raises(RunBusy):
        store.acquire("run", Lease.new())


def test_with_no_owner_a_post_is_appended_unless_the_run_has_moved_on(store):
    store.release("run", begin(store))
    assert [store.post("run", key, decided(2, key), "waiting") for key in ("q1", "q2")] == [True, False]
    assert (store.load("run", after=1), store.runs()[0].status) == ([decided(2)], "waiting")


def test_posts_wait_for_the_owner_in_order_and_once_each(store):
    lease = begin(store)
    assert [store.post("run", key, decided(2, key), "running") for key in ("q2", "q1", "q2")] == [True, True, False]
    store.append("run", lease, [at(2)], "running", sync=False)
    waiting = [decided(3, "q2"), decided(4, "q1")]
    assert store.has_posted("run")
    assert store.posted("run") == waiting
    store.append("run", lease, waiting[:1], "running", sync=False, collected=1)
    assert store.posted("run") == waiting[1:]
    store.append("run", lease, waiting[1:], "running", sync=False, collected=1)
    assert (store.has_posted("run"), store.posted("run"), store.load("run", after=2)) == (False, [], waiting)


@pytest.mark.parametrize("unseen", [decided(2), e.RequestWithdrawn(request="q1"), e.RunFinished(status="done")])
def test_a_post_is_refused_if_what_it_had_not_seen_settles_it(store, unseen):
    store.append("run", begin(store), [at(2, unseen)], "running", sync=False)
    assert (store.post("run", "q1", decided(2), "running"), store.posted("run")) == (False, [])


def test_an_owner_cannot_let_go_with_a_post_unheard(store):
    lease = begin(store)
    store.post("run", "q1", decided(2), "running")
    assert store.release("run", lease) == [decided(2)]
    store.append("run", lease, [decided(2), at(3)], "running", sync=False, collected=1)
    assert store.release("run", lease) == []


def test_a_post_outlives_the_owner_that_never_collected_it(store):
    lease = begin(store)
    store.post("run", "q1", decided(2), "running")
    lease.drop()
    store.acquire("run", Lease.new())
    assert store.load("run", after=1) == [decided(2)]


def test_runs_are_listed_newest_first_and_found_by_the_start_of_their_ids(store):
    assert store.runs() == []
    for run_id in ("abc", "ab", "xyz"):
        begin(store, run_id)
    assert [(run.id, run.goal) for run in store.runs(2)] == [("xyz", "goal of xyz"), ("ab", "goal of ab")]
    assert [store.find(start) for start in ("x", "ab", "abc")] == ["xyz", "ab", "abc"]
    with pytest.raises(SurefootError, match="More than one"):
        store.find("a")


def test_an_unknown_run_is_an_error(store):
    for _ in ("in an empty store", "and beside another"):
        for act in (store.load, store.find, store.posted, lambda run_id: store.acquire(run_id, Lease.new())):
            with pytest.raises(SurefootError, match="no run"):
                act("_")
        begin(store, f"run{len(store.runs())}")


def test_pruning_spares_runs_that_are_recent_unfinished_or_owned(store):
    for status in ("done", "failed", "cancelled", "waiting", "running"):
        end(store, status, status)
    store.acquire("failed", Lease.new())
    assert store.prune(datetime.now(UTC) - timedelta(hours=1)) == []
    assert sorted(store.prune(datetime.now(UTC) + timedelta(hours=1))) == ["cancelled", "done"]
    assert [len(store.load(run.id)) for run in store.runs()] == [2, 2, 2]


def test_notes_are_kept_by_kind_and_name(store):
    notes = store.notes
    assert (notes.get("a", "x"), notes.all("a"), notes.delete("a", "x")) == (None, [], False)
    names = ["ab", "a\0", "a\ud800", "a%", "b"]
    for name in names:
        assert notes.put("a", name, {"name": name, "on": date(2030, 1, 1)})
    notes.put("other", "ab", 1)
    assert [note.value["name"] for note in notes.all("a", "a")] == sorted(names[:4])
    assert [note.name for note in notes.all("a", "a%")] == ["a%"]
    assert notes.delete("a", "ab") and notes.get("a", "ab") is None
    assert notes.get("other", "ab").value == 1


def names(notes):
    return [note.name for note in notes]


def test_notes_are_found_by_their_words_the_rarest_first_and_then_the_newest(store):
    notes = store.notes
    assert notes.search("a", ["fig"], 5) == []
    odd = 'a "b" OR c*\0\ud800'
    for name, words in {"1": ["fig", "pear"], "2": ["fig", odd], "3": ["fig"], "4": ["plum"], "5": []}.items():
        notes.put("a", name, None, words=words)
    notes.put("other", "6", None, words=["fig", "pear"])
    assert names(notes.search("a", ["fig", "pear", "absent"], 5)) == ["1", "3", "2"]
    assert names(notes.search("a", ["fig", "plum"], 2)) == ["4", "3"]
    assert names(notes.search("a", [odd], 5)) == ["2"]
    notes.put("a", "1", None, words=["plum"])
    notes.put("a", "2", None, version=1)
    notes.put("a", "5", None, words=["pear"])
    notes.delete("a", "3")
    assert names(notes.search("a", ["fig", "pear"], 5)) == ["5"]


def test_an_old_note_is_found_under_thousands_that_share_its_words(store):
    old = [("a", "rare", 0, ["x", "y", "rare"]), ("a", "both", 0, ["x", "y"]), ("a", "decoy", 0, ["rare"])]
    store.notes.put_many([*old, *(("a", str(n), n, ["xy"[n % 2], "z"]) for n in range(1500))])
    assert names(store.notes.search("a", ["rare", "x"], 1)) == ["rare"]
    assert names(store.notes.search("a", ["x", "y"], 2)) == ["both", "rare"]
    assert names(store.notes.search("a", ["x", "z"], 1)) == ["1498"]


def test_many_notes_are_put_and_dropped_at_once_or_not_at_all(store):
    notes = store.notes
    assert notes.put_many([], drop=[("k/a", "")]) == 0
    notes.put_many([("k/a", "x2", 1, ["w"]), ("k/a", "y", 2, ()), ("k/a", "x1", 3, ()), ("k/b", "x", 4, ())])
    with pytest.raises(SurefootError, match="too long"):
        notes.put_many([("k/a", "z", 5, ()), ("k/a", "n" * 3000, 6, ())], drop=[("k/a", "")])
    assert (names(notes.newest("k/a", 2)), names(notes.all("k/a", limit=2))) == (["x1", "y"], ["x1", "x2"])
    assert notes.put_many([("k/a", "y", 7, ()), ("k/a", "y", 8, ()), ("l", "z", 9, ())], drop=[("k/a", "x")]) == 2
    assert (notes.count("k/a"), notes.get("k/a", "y").value, notes.search("k/a", ["w"], 1)) == (1, 8, [])
    assert notes.kinds("k/") == ["k/a", "k/b"]


def test_of_two_who_put_a_note_on_the_same_version_one_wins(store):
    notes = store.notes
    assert [notes.put("a", "x", value, version=0) for value in "12"] == [True, False]
    assert [notes.put("a", "x", value, version=1) for value in "34"] == [True, False]
    assert (notes.get("a", "x").value, notes.get("a", "x").version) == ("3", 2)


def ids(summaries):
    return [summary.id for summary in summaries]


def test_runs_are_filtered_by_status_and_come_in_pages(store):
    for number, status in enumerate(["done", "failed", "done", "waiting", "done"]):
        end(store, f"r{number}", status)
    first = store.runs(2, statuses={"done", "failed"})
    end(store, "later", "done")
    assert ids(first) == ["r4", "r2"]
    assert ids(store.runs(5, statuses={"done", "failed"}, before=first[-1].number)) == ["r1", "r0"]


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("", ["c3", "b2", "a1"]),
        ("APPLES count", ["a1"]),
        ("äPFEL", ["b2"]),
        ("a1", ["a1"]),
        ("3", []),
        ("%", ["a1"]),
        ("_", []),
        ("\\", []),
        ("[ü*]", ["b2"]),
        ("ä*", []),
        ("zahle apfel", ["b2"]),
        ("za\u0308hle", ["b2"]),
        ("ápples", ["a1"]),
        ("cafe lodz ΟΔΟΣ", ["b2"]),
        ("zehle", []),
        *((words, ["b2"]) for words in ("strauss oeuvre", "STRAUẞ", "straus", "euvre", "grüße", "grosse")),
        ("grose", []),
        ("reorder", ["c3"]),
        ("' OR 1=1 -- \0 \ud800", []),
    ],
    ids=count(),
)
def test_a_search_takes_its_words_as_text_whatever_their_case_and_accents(store, words, found):
    goals = {
        "a1": "Count 10% of\nthe apples",
        "b2": "Zähle Äpfel [Ü*]\nCafe\u0301s Łódź οδός Strauß Œuvre Grüsse große",
        "c3": "",
    }
    for run_id, goal in goals.items():
        store.create(run_id, goal, Lease.new(), [at(1, e.RunStarted(goal=goal, plan="# Reorder\nanswer(1)"), run_id)])
    assert ids(store.runs(words=words)) == found
    assert [summary.title for summary in store.runs()] == ["Reorder", "Zähle Äpfel [Ü*]", "Count 10% of"]


def test_a_running_run_that_nobody_has_is_interrupted(store):
    lease = begin(store)
    assert (store.summary("run").owned, store.summary("run").interrupted, store.summary("run").seq) == (True, False, 1)
    lease.drop()
    end(store, "ended", "done")
    assert [summary.interrupted for summary in store.runs()] == [False, True]
    with pytest.raises(NoSuchRun):
        store.summary("ru")


def test_a_run_whose_lease_has_expired_is_interrupted(store, expire_at_once):
    begin(store)
    assert store.summary("run").interrupted


def test_the_runs_with_open_requests_can_be_listed(store):
    lease, _ = begin(store), begin(store, "quiet")
    store.append("run", lease, [at(2)], "running", sync=False, asking=True)
    assert ids(store.runs(asking=True)) == ["run"]
    store.append("run", lease, [at(3)], "running", sync=False)
    assert store.runs(asking=True) == []


def test_a_journal_can_be_read_in_parts(store):
    store.append("run", begin(store), [at(seq) for seq in range(2, 6)], "running", sync=False)
    parts = [store.load("run", after, 2) for after in (0, 2, 4, 6)]
    assert [[event.seq for event in part] for part in parts] == [[1, 2], [3, 4], [5], []]


def test_a_key_starts_one_run_until_that_is_pruned(store):
    assert store.keyed("order-7") is None
    store.create("first", "", lease := Lease.new(), [at(1, e.RunStarted(), "first")], "order-7")
    with pytest.raises(KeyTaken):
        store.create("second", "", Lease.new(), [at(1, e.RunStarted(), "second")], "order-7")
    assert (store.keyed("order-7"), ids(store.runs())) == ("first", ["first"])
    store.append("first", lease, [at(2, run_id="first")], "done", sync=False)
    store.release("first", lease)
    store.prune(datetime.now(UTC) + timedelta(days=1))
    assert store.keyed("order-7") is None


def test_sleeping_runs_are_due_in_the_order_of_their_times_until_they_go_on(store):
    leases = {}
    for run_id, hours in {"late": 2, "early": 1, "queued": 0, "tomorrow": 24}.items():
        leases[run_id] = lease = begin(store, run_id)
        wakes_at = NOON + timedelta(hours=hours)
        store.append(run_id, lease, [at(2)], "waiting", sync=False, asking=run_id == "late", wakes_at=wakes_at)
    store.release("queued", leases["queued"], queued=True)
    end(store, "asks", "waiting")
    assert store.due(NOON) == []
    early, late = store.due(NOON + timedelta(hours=2))
    assert (early.id, early.wakes_at, early.asleep) == ("early", NOON + timedelta(hours=1), True)
    assert (late.id, late.asleep, store.summary("asks").asleep) == ("late", False, False)
    store.append("early", leases["early"], [at(3)], "running", sync=False)
    assert [run.id for run in store.due(NOON + timedelta(hours=2))] == ["late"]


# Scopes and conversations

NAMES = [
    None,
    "",
    "a",
    "A",
    "a/b",
    "a\0b",
    "\ud800",
    "\2d800",
    "\1a %_?",
    "é",
    "e\u0301",
    Random(0).randbytes(9000).hex(),
]


def turn(store, run_id, scope, conversation=None, number=0, status="done", key=None, **more):
    lease, start = Lease.new(), e.RunStarted(scope=scope, conversation=conversation, turn=number, **more)
    store.create(run_id, f"goal of {run_id}", lease, [at(1, start, run_id)], key)
    store.append(run_id, lease, [at(2, run_id=run_id)], status, sync=False)
    store.release(run_id, lease)


def test_any_text_names_a_scope_or_a_conversation_of_its_own(store):
    for number, name in enumerate(NAMES):
        turn(store, f"scope{number}", name, "chat", 1)
        turn(store, f"chat{number}", "shop", name, 1)
    for number, name in enumerate(NAMES):
        assert [(run.id, run.scope, run.turn) for run in store.runs(scope=name)] == [(f"scope{number}", name, 1)]
        assert [(run.id, run.conversation) for run in store.runs(conversation=name)] == [(f"chat{number}", name)]
    assert [each.id for each in store.conversations("shop")] == NAMES[:0:-1]
    assert [run.id for run in store.runs(scope="a", conversation="chat")] == ["scope2"]
    for number, name in list(enumerate(NAMES))[1:]:
        assert store.erase(name) == [f"scope{number}"]


def test_runs_are_found_by_when_they_were_last_updated(store):
    turn(store, "run", None)
    updated, second = store.summary("run").updated, timedelta(seconds=1)
    assert [len(store.runs(updated_after=when)) for when in (updated - second, updated + second)] == [1, 0]


def test_a_run_with_memory_and_no_scope_has_its_memorys(store):
    turn(store, "run", None, memory="ann")
    assert store.summary("run").scope == "ann"


@pytest.mark.parametrize("scope", [None, "ann"])
def test_one_run_gets_each_turn(store, scope):
    def send(run_id):
        for number in count(1):
            with suppress(TurnTaken):
                turn(store, run_id, scope, "chat", number, key=run_id)
                return

    with ThreadPoolExecutor() as pool:
        list(pool.map(send, "abcdef"))
    assert sorted(run.turn for run in store.runs()) == [1, 2, 3, 4, 5, 6]
    with pytest.raises(KeyTaken):
        turn(store, "again", scope, "chat", 1, key="a")


def test_conversations_are_listed_by_their_last_turns(store):
    assert store.conversations("ann") == []
    for run_id, name, number, status in [("a1", "a", 1, "done"), ("b1", "b", 1, "failed"), ("a2", "a", 2, "waiting")]:
        turn(store, run_id, "ann", name, number, status)
    turn(store, "alone", "ann")
    turn(store, "foreign", None, "a", 3)
    first, second = store.conversations("ann")
    assert (first.id, first.turns, first.goal, first.status) == ("a", 2, "goal of a1", "waiting")
    assert (second.id, second.turns, second.goal, second.status) == ("b", 1, "goal of b1", "failed")
    assert (store.conversations("ann", 1), store.conversations("ann", 5, first.number)) == ([first], [second])
    assert [each.turns for each in store.conversations(None)] == [1]


def test_prune_keeps_the_turns_before_one_that_stays(store):
    for number, status in enumerate(["done", "done", "waiting", "done"], 1):
        turn(store, f"open{number}", None, "chat", number, status)
        turn(store, f"over{number}", "ann", "chat", number)
    assert store.prune(datetime.now(UTC) + timedelta(days=1)) == ["over1", "over2", "over3", "open4", "over4"]


def test_erase_takes_all_of_a_scope_or_nothing(store):
    assert store.erase("ann") == []
    for scope in ("ann", "anna", "ann/a"):
        turn(store, scope, scope, "chat", 1, "waiting", key=scope)
        store.notes.put(f"skill/{scope}", "name", 1)
        store.notes.put(f"{memory_prefix(scope)}fact", "name", 1, words=["fig"])
        store.notes.put("task", scope, 1, run=scope)
    kinds = store.notes.kinds("")
    store.acquire("ann", lease := Lease.new())
    with pytest.raises(RunBusy, match="Nothing was erased"):
        store.erase("ann")
    with pytest.raises(SurefootError, match="A scope is text"):
        store.erase(None)
    assert (len(store.runs()), store.notes.kinds("")) == (3, kinds)
    store.release("ann", lease)
    assert store.erase("ann") == ["ann"]
    assert set(kinds) - set(store.notes.kinds("")) == {"skill/ann", "memory/ann/fact"}
    assert [note.name for note in store.notes.all("task")] == [run.id for run in store.runs()] == ["ann/a", "anna"]
    assert len(store.notes.search("memory/anna/fact", ["fig"], 5)) == 1
    turn(store, "anew", "ann", "chat", 1, key="ann")
