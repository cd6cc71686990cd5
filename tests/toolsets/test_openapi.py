import asyncio
import base64
import json
import threading
from dataclasses import dataclass
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from surefoot import Agent, Image, Refused, SurefootError, openapi_tools
from surefoot.engine.tool_call import Fault
from surefoot.tools.secrets import Secrets
from surefoot.tools.signatures import signatures

PETS = """
openapi: 3.0.3
info: {title: Pets, version: 1.0}
servers: [{url: "/{version}", variables: {version: {default: v1}}}]
paths:
  /pets:
    get:
      operationId: listPets
      summary: List the pets.
      parameters:
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
        - {name: country, in: query, schema: {type: string, enum: [no, se, 2026-01-01]}}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, exclusiveMinimum: true}}
        - {name: X-Note, in: header, schema: {type: string}}
        - {name: visit, in: cookie, schema: {type: string}}
      responses:
        200:
          description: Pets.
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Pet"}}}}
    post:
      operationId: addPet
      requestBody: &pet
        required: true
        content:
          application/xml: {}
          application/json: {schema: {$ref: "#/components/schemas/Pet"}}
  /pets/{name}:
    parameters: [$ref: "#/components/parameters/Name"]
    put: {operationId: replacePet, requestBody: *pet}
    delete:
      parameters: [{name: X-Idempotency-Key, in: header, required: true, schema: {type: string}}]
    patch: {operationId: touchPet}
    get: {operationId: getPet}
components:
  parameters:
    Name: {name: name, in: path, required: true, schema: {type: string}}
  schemas:
    Unused: {type: string}
    Pet:
      type: object
      required: [id, name]
      properties:
        id: {type: integer, readOnly: true}
        name: {type: string}
        nullable: {type: string, nullable: true}
        mother: {allOf: [$ref: "#/components/schemas/Pet"], nullable: true}
"""


@dataclass
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(Seen(self.command, self.path, self.headers, body))
        if (reply := self.server.script.pop(0) if self.server.script else (200, {}, b"[]")) is None:
            return  # It hangs up.
        self.send_response(reply[0])
        for name, value in ({"Content-Type": "application/json"} | reply[1]).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply[2])

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer


@pytest.fixture
def api(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.script, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        server.file = tmp_path / "pets.yaml"
        server.file.write_text(PETS)

        def agent(document=server.file, secrets=(), **options):
            return Agent(openapi_tools(document, base_url=server.url, **options), store=":memory:", secrets=secrets)

        server.agent = agent
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def one_operation(method="get", path="/it", components=None, **operation):
    return {"openapi": "3.1.0", "paths": {path: {method: {"operationId": "it", **operation}}}, "components": components}


def test_effects_come_from_the_method(api):
    assert {each.name: each.effect for each in openapi_tools(api.file, name="pets", base_url=api.url)} == {
        "pets.listPets": "read",
        "pets.getPet": "read",
        "pets.addPet": "write",
        "pets.touchPet": "write",
        "pets.replacePet": "idempotent",
        "pets.delete_pets_name": "idempotent",
    }
    [chosen] = openapi_tools(api.file, base_url=api.url, only="add*", approval=True, guarded=["name"])
    assert (chosen.name, chosen.approval, list(chosen.parameters["$defs"])) == ("addPet", True, ["Pet"])


def test_the_checker_and_the_planner_know_the_schemas(api):
    agent = api.agent()
    assert "def addPet(name: str" in signatures(agent._setup.catalog)
    assert agent.check('answer(listPets(country="no", limit=1)[0]["id"])') == []
    assert agent.check('answer([listPets(country="2026-01-01"), addPet("Rex", nullable=None, mother=None)])') == []
    for wrong in ("listPets(limit=0)", 'addPet("Rex", id=1)', 'addPet("Rex", mother={})', 'listPets()[0]["nmae"]'):
        assert agent.check(f"answer({wrong})"), wrong


def test_a_record_that_leads_to_thousands_of_others_brings_only_the_nearest(api):
    chain = {f"R{n}": {"properties": {"next": {"$ref": f"#/components/schemas/R{n + 1}"}}} for n in range(5000)}
    response = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/R0"}}}}
    [it] = openapi_tools(one_operation(components={"schemas": chain}, responses={"200": response}), base_url=api.url)
    assert (len(it.returns["$defs"]), it.returns["$defs"]["R100"]) == (101, {})


def test_a_document_is_fetched_and_its_server_is_relative_to_it(api):
    api.script += [(200, {}, PETS.encode()), (200, {}, b'[{"id": 1, "name": "Rex"}]')]
    agent = Agent(openapi_tools(f"{api.url}/docs/openapi.yaml"), store=":memory:")
    assert agent.run(plan='answer(listPets(tag=["a", "b"], limit=2.0)[0]["name"])').answer == "Rex"
    assert api.seen[1].target == "/v1/pets?tag=a&tag=b&limit=2"


def test_a_bodys_fields_are_arguments_unless_their_names_are_taken(api):
    api.agent().run(plan='addPet("Rex", mother={"name": "Mia"})\nanswer(replacePet("Rex", body={"name": "Max"}))')
    assert [(each.method, each.target, json.loads(each.body)) for each in api.seen] == [
        ("POST", "/pets", {"name": "Rex", "mother": {"name": "Mia"}}),
        ("PUT", "/pets/Rex", {"name": "Max"}),
    ]
    assert api.seen[0].headers["content-type"] == "application/json"


@pytest.mark.parametrize(
    "value", ["a/b", "a?admin=1#x", "a&b=c; d=e", "%2e%2e%2f", "{name} ${HOME}", "naïve ✓", "//x@y", "a\\b+"]
)
def test_a_value_stays_a_value(api, value):
    run = api.agent().run(plan=f"v = {value!r}\ntouchPet(v)\nanswer(listPets(tag=[v], X_Note=v, visit=v))")
    assert run.status == "done"
    by_path, by_others = api.seen
    assert list(map(unquote, by_path.target.split("/"))) == ["", "pets", value]
    assert parse_qsl(urlsplit(by_others.target).query) == [("tag", value)]
    assert by_others.headers["x-note"].encode("latin-1").decode() == value
    assert list(map(unquote, by_others.headers["cookie"].split(";"))) == [f"visit={value}"]


@pytest.mark.parametrize(
    "call",
    ['touchPet("..")', 'touchPet(".")', 'touchPet("")', 'touchPet("../admin")', 'listPets(X_Note="a\\r\\nX-Admin: 1")'],
)
def test_a_value_that_cannot_stay_one_is_not_sent(api, call):
    run = api.agent().run(plan=f"answer({call})")
    assert (run.status, api.seen) == ("failed", [])
    assert "cannot" in run.error


@pytest.mark.parametrize(
    ("how", "value", "target"),
    [
        ({"explode": False}, ["a,b", True], "/it?v=a%2Cb,true"),
        ({"style": "pipeDelimited"}, ["a|b", 2], "/it?v=a%7Cb|2"),
        ({}, {"r": 1, "g": "&"}, "/it?r=1&g=%26"),
        ({"style": "deepObject", "explode": True}, {"a": {"b": 1}}, "/it?v%5Ba%5D%5Bb%5D=1"),
        ({"content": {"application/json": {}}}, {"a": 1}, "/it?v=%7B%22a%22%3A%201%7D"),
        ({}, None, "/it"),
        ({"in": "path"}, [1, 2], "/it/1,2"),
        ({"in": "path", "style": "label", "explode": True}, [1, 2], "/it/.1.2"),
        ({"in": "path", "style": "matrix"}, [1, 2], "/it/;v=1,2"),
    ],
)
def test_styles(api, how, value, target):
    document = one_operation(path="/it/{v}" if "in" in how else "/it", parameters=[{"name": "v", "in": "query", **how}])
    api.agent(document).run(plan=f"answer(it({value!r}))")
    assert api.seen[0].target == target


def test_forms_and_files(api):
    fields = {"schema": {"properties": {"note": {"type": "string"}, "file": {"type": "string", "format": "binary"}}}}
    for kind, call in [
        ("application/x-www-form-urlencoded", 'note="a&b=c"'),
        ("multipart/form-data", 'note="hi", file=b"\\xff"'),
        ("text/csv", '"a,b"'),
    ]:
        api.agent(one_operation("post", requestBody={"content": {kind: fields}})).run(plan=f"answer(it({call}))")
        assert api.seen[-1].headers["content-type"].startswith(kind)
    form, multipart, text = (each.body for each in api.seen)
    assert (form, text) == (b"note=a%26b%3Dc", b"a,b")
    assert b'name="note"\r\n\r\nhi\r\n' in multipart
    assert b'filename="file"\r\nContent-Type: application/octet-stream\r\n\r\n\xff\r\n' in multipart


@pytest.mark.parametrize(
    ("kind", "body", "value"),
    [
        ("application/problem+json", b"1", 1),
        ("application/json", b"not JSON", "not JSON"),
        ("application/json", b"", None),
        ("text/plain; charset=latin-1", b"caf\xe9", "café"),
        ("image/png", b"PNG", Image(b"PNG")),
        ("application/pdf", b"%PDF\xff", b"%PDF\xff"),
    ],
)
def test_results(api, kind, body, value):
    api.script.append((200, {"Content-Type": kind}, body))
    assert api.agent().run(plan='answer(getPet("Rex"))').answer == value


@pytest.mark.parametrize(
    ("scheme", "place", "sent"),
    [
        (None, "authorization", "Bearer me:s3cret"),
        ({"type": "oauth2"}, "authorization", "Bearer me:s3cret"),
        ({"type": "http", "scheme": "basic"}, "authorization", f"Basic {base64.b64encode(b'me:s3cret').decode()}"),
        ({"type": "apiKey", "in": "header", "name": "X-Key"}, "x-key", "me:s3cret"),
        ({"type": "apiKey", "in": "cookie", "name": "key"}, "cookie", "key=me%3As3cret"),
        ({"type": "apiKey", "in": "query", "name": "key"}, None, "/it?key=me%3As3cret"),
    ],
)
def test_a_secret_is_sent_and_never_recorded(api, scheme, place, sent):
    api.script.append((401, {}, f"Bad key: {sent}".encode()))
    document = one_operation(components={"securitySchemes": {"main": scheme} if scheme else {}})
    agent = api.agent(document, {"KEY": "me:s3cret"}, auth="KEY")
    run = agent.run(plan="answer(it())")
    assert (api.seen[0].headers[place] if place else api.seen[0].target) == sent
    assert "HTTP 401: Bad key" in run.error
    assert "[secret KEY]" in run.error
    assert "s3cret" not in repr(agent.events(run.id))


def test_each_operation_gets_only_the_secrets_that_it_asks_for(api, monkeypatch):
    monkeypatch.setenv("A", "secret a")
    monkeypatch.setenv("B", "secret b")
    schemes = {"securitySchemes": {name: {"type": "apiKey", "in": "header", "name": name} for name in "abc"}}
    own = [{"name": "b", "in": "header"}]
    for security, sent in [([{"a": [], "c": []}, {"b": []}], {"b": "secret b"}), ([], {})]:
        document = one_operation(components=schemes, security=security, parameters=own)
        agent = api.agent(document, auth={"a": "A", "b": "B"}, headers={"X-Team": "of ${A}"})
        agent.run(plan="answer(it())")
        assert {name: value for name, value in api.seen[-1].headers.items() if name in "abc"} == sent
        assert api.seen[-1].headers["x-team"] == "of secret a"
        assert bool(agent.check('answer(it(b="mine"))')) == bool(sent)


def test_a_change_carries_its_key_and_the_same_one_when_it_is_tried_again(api):
    api.script += [(429, {"Retry-After": "0"}, b""), (201, {}, b"{}"), None]
    run = api.agent().run(plan='addPet("Rex")\ndelete_pets_name("Max")\nanswer(listPets())')
    assert run.status == "done"
    keys = [(each.headers["idempotency-key"], each.headers["x-idempotency-key"]) for each in api.seen]
    first, second = keys[0][0], keys[2][1]
    assert keys == [(first, None)] * 2 + [(None, second)] * 2 + [(None, None)]
    assert len({first, second, None}) == 3


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (None, "in_doubt"),
        ((504, {}, b""), "in_doubt"),
        ((422, {}, b"bad"), "failed"),
        ((503, {"Retry-After": "0"}, b""), "in_doubt"),
    ],
)
def test_a_write_is_sent_once_whatever_goes_wrong(api, reply, status):
    api.script.append(reply)
    assert (api.agent().run(plan='answer(addPet("Rex"))').steps[0].status, len(api.seen)) == (status, 1)


@pytest.mark.parametrize(
    ("headers", "error"),
    [({"Content-Length": "99"}, "broke off"), ({"Content-Encoding": "gzip"}, "cannot be unpacked")],
)
def test_the_status_holds_though_the_reply_cannot_be_read(api, headers, error):
    api.script += [(201, headers, b'{"id"'), (422, headers, b'{"id"')]
    made, refused = (api.agent().run(plan='answer(addPet("Rex"))').steps[0] for _ in range(2))
    assert f"HTTP 201, so the change was made, but its reply {error}" in made.error
    assert (refused.status, "HTTP 422" in refused.error, len(api.seen)) == ("failed", True, 2)


@pytest.mark.parametrize(("name", "options"), [("..", {}), ("x" * 70_000, {}), ("Rex", {"auth": "NOT_SET"})], ids=len)
def test_a_request_that_cannot_be_built_is_refused(api, name, options):
    [touch] = openapi_tools(api.file, base_url=api.url, only="touchPet", **options)
    with pytest.raises(Refused):
        asyncio.run(touch(name=name))


@pytest.mark.parametrize(
    ("headers", "status", "requests"),
    [
        ({"Retry-After": "0"}, "done", 2),
        ({"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1500000000"}, "done", 2),
        ({"Retry-After": "3600"}, "failed", 1),
        ({"X-RateLimit-Remaining": "9"}, "failed", 1),
    ],
)
def test_a_rate_limit_that_is_sent_as_403_is_waited_out(api, headers, status, requests):
    api.script.append((403, headers, b""))
    assert (api.agent().run(plan='answer(addPet("Rex"))').status, len(api.seen)) == (status, requests)


def test_the_wait_of_a_503_is_heeded_before_an_idempotent_call_is_repeated(api):
    api.script.append((503, {"Retry-After": "7"}, b""))
    [delete] = openapi_tools(api.file, base_url=api.url, only="delete_pets_name")
    with pytest.raises(ConnectionError) as caught:
        asyncio.run(delete(name="Max"))
    fault = Fault.of(caught.value, delete, Secrets())
    assert (fault.after, fault.transient, fault.refused, fault.is_retry) == (7, True, False, False)


def test_a_change_with_no_body_gives_its_location(api):
    api.script.append((201, {"Location": "/pets/7"}, b""))
    assert api.agent().run(plan='answer(addPet("Rex"))').answer == {"location": "/pets/7"}


def listing(schema, *names, **response):
    parameters = [{"name": name, "in": "query", "schema": {"type": "integer"}} for name in names]
    content = {"content": {"application/json": {"schema": schema}}} if schema else {}
    return one_operation(parameters=parameters, responses={"200": content | response})


NUMBERS = {"type": "array", "items": {"type": "integer"}}


@pytest.mark.parametrize("is_record", [False, True])
def test_a_plan_follows_links_to_the_last_page(api, is_record):
    schema = {"allOf": [{"properties": {"items": NUMBERS}}, record("title")]} if is_record else NUMBERS
    for n, link in enumerate(["<?size=1&from=7>; rel=next", f'<{api.url}/it?from=8>; rel="next"', "</it>; rel=first"]):
        api.script.append((200, {"Link": link}, json.dumps({"items": [n]} if is_record else [n]).encode()))
    plan = """
found, arguments = [], {"size": 1} | ASK
for _ in range(9):
    page = it(**arguments)
    found += page["items"]
    if not page.get("_paging"):
        break
    arguments = page["_paging"]["next"]
answer(found)
""".replace("ASK", "{}" if is_record else '{"with_paging": True}')
    run = api.agent(listing(schema, "size", "from", headers={"Link": {}})).run(plan=plan)
    assert (run.error, run.answer, api.seen[-1].target) == (None, [0, 1, 2], "/it?size=1&from=8")


@pytest.mark.parametrize(
    ("headers", "has_more"),
    [
        ({"x-next-cursor": "abc"}, True),
        ({"x-ms-continuation": "abc"}, True),
        ({"x-total-count": "3"}, True),
        ({"x-wp-totalpages": "2"}, True),
        ({"content-range": "0-1/3"}, True),
        ({"link": "</it?page=2>; rel=next"}, True),
        ({"x-total-count": "2", "x-total-pages": "1"}, False),
        ({"x-next-page": "", "x-total": "9"}, False),
        ({"link": "</style.css>; rel=preload", "x-nextjs-cache": "HIT", "x-ratelimit-total": "99"}, False),
    ],
)
def test_the_shape_of_a_page_depends_on_the_call_alone(api, headers, has_more):
    api.script += [(200, headers, b"[1, 2]")] * 4
    document = listing(NUMBERS, "page")
    first, counted, asked = (
        api.agent(document).run(plan=f"answer(it({given}))") for given in ("", "page=1", "with_paging=True")
    )
    assert first.answer == counted.answer == api.agent(document, paging=False).run(plan="answer(it())").answer == [1, 2]
    assert ("one page of several" in str(first.notes), counted.notes or None) == (has_more, None)
    asked.answer["_paging"].pop("next", None)
    assert asked.answer == {"items": [1, 2], "_paging": headers if has_more else {}}


def test_numbers_cross_as_numbers_and_are_never_rounded(api):
    fields = {"properties": {"n": {"type": "number"}, "any": {}}}
    agent = api.agent(one_operation("post", requestBody={"content": {"application/json": {"schema": fields}}}))
    replies = [b"[19.99, 0.10000000000000001, 12345678901234567.89]", b"[1.123456789012345678]"]
    api.script += [(200, {}, reply) for reply in replies]
    assert agent.run(plan="answer(it())").answer == [19.99, 0.1, Decimal("12345678901234567.89")]
    assert "would round it" in agent.run(plan="answer(it(n=it()[0]))").error
    assert "nan is no number there" in agent.run(plan='answer(it(n=float("nan")))').error
    [it] = agent._setup.catalog
    asyncio.run(it(n=Decimal("19.99"), any=Decimal("1.10")))
    assert [json.loads(each.body) for each in api.seen[2:]] == [{"n": 19.99, "any": "1.10"}]


def record(*names, **more):
    return {"properties": {name: {"type": "string", "description": f"Its {name}."} for name in names}, **more}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


@pytest.mark.parametrize(
    "child",
    [
        {"allOf": [ref("Base"), record("own")]},
        record("own", allOf=[ref("Base")], type="object"),
        record("own") | ref("Base"),
        {"allOf": [ref("Base"), {"oneOf": [record("own"), record("other")]}]},
        {"allOf": [ref("Base"), record("own"), {"properties": {"title": {"maxLength": 9}}, "required": ["id"]}]},
    ],
)
@pytest.mark.parametrize("is_named", [False, True])
def test_inherited_fields_are_shown(api, child, is_named):
    root = record("title", *(f"field{n}" for n in range(100)), required=["title"])
    root["properties"] |= {"id": {"readOnly": True}, "parent": {"allOf": [ref("Child"), {"description": "Above."}]}}
    schemas = {"Root": {"allOf": [root, ref("Top")]}, "Base": {"allOf": [ref("Root"), record("due")]}, "Child": child}
    schemas["Top"] = record("top", "x", allOf=[{"type": "object"}])
    body = {"content": {"application/json": {"schema": {"properties": {"data": ref("Child") if is_named else child}}}}}
    agent = api.agent(one_operation("post", components={"schemas": schemas}, requestBody=body))
    shown = signatures(agent._setup.catalog)
    assert '"title": str' in shown and '"id"' not in shown
    assert all(f'"{name}": NotRequired[str]' in shown and f"Its {name}." in shown for name in ("top", "due", "own"))


def test_a_server_that_is_down_leaves_no_doubt(api):
    api.shutdown()
    api.socket.close()
    assert api.agent().run(plan='answer(addPet("Rex"))').status == "failed"


def test_redirects_are_followed_only_on_the_same_server_and_never_turn_a_change_into_a_read(api):
    agent = api.agent()
    for call, code, location, status, requests in [
        ("listPets()", 302, "/elsewhere", "done", 2),
        ("listPets()", 302, api.url.replace("127.0.0.1", "localhost"), "failed", 1),
        ('addPet("Rex")', 307, "/pets/", "done", 2),
        ('addPet("Rex")', 301, "/pets/", "failed", 1),
        ('addPet("Rex")', 303, "/pets/Rex", "done", 1),
    ]:
        api.seen.clear()
        api.script.append((code, {"Location": location}, b""))
        assert (agent.run(plan=f"answer({call})").status, len(api.seen)) == (status, requests)
        assert len({each.body for each in api.seen}) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text", [PETS, json.dumps(one_operation(summary="List the pets."), indent="\t")], ids=["yaml", "json"]
)
def test_a_file_is_read_as_it_was_saved(api, encoding, text):
    api.file.write_bytes(text.replace("pets.", "pâtés.").replace("\n", "\r\n").encode(encoding))
    assert openapi_tools(api.file, base_url=api.url)[0].description == "List the pâtés."


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "openapi: 3.1.0"),
        ('swagger: "2.0"', {}, "Swagger 2"),
        ("openapi: [3\n", {}, "line 2"),
        ("openapi: 3.1.0", {}, "no operations"),
        (BOMB, {}, "more than 10,000,000 nodes"),
        ("a: &a [*a]", {}, "more than 10,000,000 nodes"),
        ("[" * 100_000, {}, "nested"),
        (PETS.replace('"#/components/parameters/Name"', "other.yaml"), {}, "PUT /pets/{name}.*another file"),
        (PETS.replace("parameters/Name", "parameters/Nam"), {}, "which is not there"),
        (PETS.replace("name: tag, in: query", "name: tag"), {}, "GET /pets.*'in' is missing"),
        (PETS, {"base_url": None}, "names no server"),
        (PETS, {"only": ["listPet"]}, "Did you mean 'listPets'"),
        (PETS, {"auth": {"key": "KEY"}}, "no security scheme"),
        (PETS, {"auth": "sk-1234"}, "name of a secret"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_input_is_named(tmp_path, text, options, cause):
    (tmp_path / "api.yaml").write_text(text)
    with pytest.raises(SurefootError, match=cause):
        openapi_tools(tmp_path / "api.yaml", **{"base_url": "http://127.0.0.1"} | options)


def test_each_run_has_its_own_headers_which_are_secret_and_no_cookie_is_kept(api):
    agent = api.agent(headers=lambda context: {"Authorization": f"Bearer {context.deps}", "X-Note": context.scope})
    api.script = [(200, {"Set-Cookie": "visit=1"}, b'["key-of-ann for customer-ann"]'), (401, {}, b"bad key-of-bob")]
    ann = agent.run(plan='answer(listPets(X_Note="other"))', scope="customer-ann", deps="key-of-ann")
    bob = agent.run(plan="answer(listPets())", scope="customer-bob", deps="key-of-bob")
    sent = [[each.headers[name] for name in ("authorization", "x-note", "cookie")] for each in api.seen]
    assert sent == [["Bearer key-of-ann", "customer-ann", None], ["Bearer key-of-bob", "customer-bob", None]]
    assert ann.answer == ["[secret authorization] for customer-ann"] and "bad [secret authorization]" in bob.error
    assert "key-of" not in repr([agent.events(run.id) for run in (ann, bob)])


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        (lambda context: {}[context.scope], "KeyError"),
        (lambda _: None, "must give a dict"),
        (lambda _: {"X-Key": "private\r\nHost: other"}, "one line"),
        (lambda _: {"X-Key": None}, "one line"),
    ],
)
def test_nothing_is_sent_without_a_run_s_headers(api, headers, cause):
    run = api.agent(headers=headers).run(plan='answer(addPet("Rex"))', scope="ann")
    assert (run.status, api.seen) == ("failed", []) and cause in run.error and "private" not in run.error
