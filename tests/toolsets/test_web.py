"""Fetching and searching, against a fake resolver and servers of our own. No other address can be connected to."""

import gzip
import json
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit

import pytest
from support import unavailable

from surefoot import Agent, Approve, SurefootError, tool
from surefoot.testing import ScriptedModel, call
from surefoot.toolsets.web import web_tools
from surefoot.toolsets.web.client import is_public, web_url
from surefoot.toolsets.web.pages import read_html


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        status, headers, body = self.server.pages.get(urlsplit(self.path).path, (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        with suppress(OSError):
            self.end_headers()
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)
        self.socket.listen()
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.port = self.socket.getsockname()[1]
        self.url = f"http://site.test:{self.port}"
        self.pages, self.seen = {}, []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def put(self, path, body, status=200, kind="text/plain", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.pages[path] = status, {"Content-Type": kind, **headers}, body
        return self.url + path


class Network:
    def __init__(self):
        self.sites, self.looked_up, self.strays = [], [], []

    def site(self, tls=None):
        self.sites.append(Site(tls))
        return self.sites[-1]

    def resolve(self, host, port, *args, **kwargs):
        self.looked_up.append(host)
        if host == "missing.test":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]


@pytest.fixture(autouse=True)
def network(monkeypatch):
    network, connect = Network(), socket.socket.connect

    def connect_to_our_own(self, address):
        if address not in [("127.0.0.1", site.port) for site in network.sites]:
            network.strays.append(address)
            raise ConnectionRefusedError
        connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", network.resolve)
    monkeypatch.setattr(socket.socket, "connect", connect_to_our_own)
    yield network
    for site in network.sites:
        site.shutdown()
        site.server_close()
    assert network.strays == []


@pytest.fixture
def site(network):
    return network.site()


def outcome(call, retries=0, **options):
    tools = [tool(each, retries=retries) for each in web_tools(**{"allow_private": ["site.test"], **options})]
    run = Agent(tools, store=":memory:").run(plan=f"answer({call})")
    return run.error or run.answer


def fetch(url, **options):
    return outcome(f"fetch_page({url!r})", **options)


def test_a_page_comes_as_text_with_its_links(site):
    html = """<!DOCTYPE html><html><head><title> Tea &amp;
      cake </title><style>p { color: red }</style><script>if (a<b) write("<p>no</p>")</script></head>
    <body><!-- <p>no</p> --><H1>Our <em>menu</em></H1>
    <p>See <a href="../prices?a=1&copy=2&amp;b=3" title="a > b">the
       prices</a>, or <a href=/hours/>hours</a>.<br>1 < 2 <a href="javascript:go()">go</a>
    <p hidden>no<p>Shown<span style="display: none">no</span><svg><title>no</title></svg>
    <ul><li>Tea<ul><li><p>Green</p></ul><li>Cake</ul>
    <table><tr><th>Item<th>Size<th>Price<tr><td><p>Tea</p><td><td>3&nbsp;€</table>
    <pre>a
  b</pre><img src=x alt="A pot">"""
    site.put("/menu/today", html.encode(), kind="text/html")
    assert fetch(site.put("/old", b"", 301, Location="menu/today")) == {
        "url": f"{site.url}/menu/today",
        "title": "Tea & cake",
        "text": "# Our menu\n\nSee the prices, or hours.\n1 < 2 go\n\nShown\n\n- Tea\n  - Green\n- Cake\n\n"
        "| Item | Size | Price\n| Tea | | 3 €\n\na\n  b\n\nA pot",
        "links": [
            {"text": "the prices", "url": f"{site.url}/prices?a=1&copy=2&b=3"},
            {"text": "hours", "url": f"{site.url}/hours/"},
        ],
    }


@pytest.mark.parametrize("piece", ["<a ", '<a b="', "<!--", "<![x", "<div>", "<script>", "&#" + "1" * 5_000])
def test_broken_markup_keeps_what_came_before(piece):
    assert read_html("<p>Kept</p>" + piece * (50_000 // len(piece)))[1].startswith("Kept")


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("text/plain", "café €".encode()),
        ("text/plain; charset=ISO-8859-1", "café €".encode("cp1252")),
        ("text/plain; charset=utf-8", "café €".encode("utf-16")),
        ("text/plain; charset=nonsense", "café €".encode()),
        ("text/html", '<meta charset="iso-8859-15">café €'.encode("iso-8859-15")),
        ("", "<html>café €".encode()),
    ],
)
def test_encodings_are_read_as_a_browser_would(site, kind, body):
    assert fetch(site.put("/", gzip.compress(body), kind=kind, Content_Encoding="gzip"))["text"] == "café €"


def test_values_in_a_query_stay_values(site):
    url, value = site.put("/find", b"{}", kind="application/json"), "a&admin=1#x \r\nX-Evil: 1 é+%41"
    assert outcome(f"fetch_page({url + '?a=%2F&a=2'!r}, {{'q': {value!r}, 'n': 2}})")["text"] == "{}"
    [request] = site.seen
    assert parse_qs(urlsplit(request.path).query) == {"a": ["/", "2"], "q": [value], "n": ["2"]}
    assert (request.headers["Host"], request.headers["X-Evil"]) == (f"site.test:{site.port}", None)


@pytest.mark.parametrize("host", ["inner.test", "localhost", "127.0.0.1", "2130706433", "site.test.inner.test"])
def test_private_addresses_are_refused_after_a_redirect_too(network, site, host):
    inner = network.site()
    inner.put("/", b"inner")
    url = f"http://{host}:{inner.port}/"
    assert "is a private address" in fetch(url, allow_private=False)
    assert "is a private address" in fetch(site.put("/away", b"", 302, Location=url))
    assert inner.seen == []
    for allowed in (True, ["127.0.0.0/8"], [f"{host}:{inner.port}"]):
        assert fetch(url, allow_private=allowed)["text"] == "inner"
    assert "is a private address" in fetch(url, allow_private=[f"{host}:{site.port}"])


def test_which_addresses_count_as_public():
    private = """0.0.0.0 10.1.2.3 100.64.0.1 127.8.8.8 169.254.0.1 172.16.0.1 192.0.0.8 192.168.0.1 198.18.0.1 224.0.0.1
        255.255.255.255 :: ::1 fe80::1 fc00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1
        2002:a00:1::"""
    assert [each for each in private.split() if is_public(ip_address(each))] == []
    assert all(is_public(ip_address(each)) for each in ("11.0.0.1", "172.32.0.1", "2a00::1", "64:ff9b::11.0.0.1"))


def test_a_name_is_looked_up_once_and_no_proxy_is_asked(network, site, monkeypatch):
    proxy = network.site()
    for name in ("HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")
    assert fetch(site.put("/", b"text"))["text"] == "text"
    assert (network.looked_up, proxy.seen) == (["site.test"], [])


def test_a_certificate_is_checked_against_the_name(network, tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        unavailable("openssl is not installed")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=a"
    subprocess.run([*make.split(), "-addext", "subjectAltName=DNS:site.test"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    url = network.site(tls).put("/", b"text").replace("http:", "https:")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    assert fetch(url)["text"] == "text"
    assert "CERTIFICATE_VERIFY_FAILED" in fetch(url.replace("site", "other"), allow_private=True)


def test_hosts_narrows_the_sites(network, site):
    options = {"hosts": ["site.test"], "allow_private": True}
    url = site.put("/", b"text")
    assert fetch(url.replace("site", "www.site"), **options)["text"] == "text"
    away = site.put("/away", b"", 302, Location=url.replace("site", "offsite"))
    assert "not among the sites" in fetch(away, **options)
    assert "offsite.test" not in network.looked_up
    assert "not among the sites" in fetch(url, hosts=[], allow_private=True)


@pytest.mark.parametrize(
    "text",
    ["", "a.test", "file:///a", "ftp://a.test", "http://", "http://a.test:99999", "http://a.test/\r\nX: 1", "http://["],
)
def test_what_is_no_web_address_is_refused(text):
    with pytest.raises(SurefootError, match="is not a web address"):
        web_url(text)


def test_faults_are_named(site):
    def trickle():
        while not threading.Event().wait(0.02):
            yield b"x"

    packed = {"Content_Encoding": "gzip"}
    assert "answered 404 Not Found" in fetch(f"{site.url}/none")
    assert "Cannot find the host" in fetch(site.url.replace("site", "missing"))
    assert "password" in fetch(site.url.replace("//", "//me:word@"))
    assert "more than 10 times" in fetch(site.put("/loop", b"", 302, Location="/loop"))
    assert "not a web address" in fetch(site.put("/file", b"", 302, Location="file:///a"))
    assert "application/pdf, not text" in fetch(site.put("/a.pdf", b"%PDF", kind="application/pdf"))
    assert "broke off" in fetch(site.put("/short", b"abc", Content_Length="10"))
    assert "broke off" in fetch(site.put("/cut", gzip.compress(b"abc" * 99)[:-9], **packed))
    assert "page_bytes=5,000,000" in fetch(site.put("/endless", iter(lambda: b"x" * 65_536, None)))
    assert "page_bytes=5,000,000" in fetch(site.put("/bomb", gzip.compress(b"x" * 6_000_000), **packed))
    assert "timeout=0.2 s" in fetch(site.put("/slow", trickle()), timeout=0.2)


@pytest.mark.parametrize(("status", "tries"), [(503, 2), (429, 2), (403, 1)])
def test_only_a_passing_fault_is_retried(site, status, tries):
    assert f"answered {status}" in fetch(site.put("/", b"", status), retries=1)
    assert len(site.seen) == tries


def test_results_are_untrusted(site):
    tools = web_tools(search="searxng", search_url=site.url)
    assert [(each.name, each.effect, each.untrusted) for each in tools] == [
        ("fetch_page", "read", True),
        ("search_web", "read", True),
    ]


QUERY = "tea & cake=1#é"
RESULTS = [{"title": "A & B", "url": f"https://a.test/{at}", "content": "On tea"} for at in range(3)]
MARKED = [{**each, "title": "A &amp; B", "description": "On <strong>tea</strong>"} for each in RESULTS]


@pytest.mark.parametrize(
    ("provider", "path", "reply", "sent", "headers"),
    [
        ("searxng", "/search", {"results": RESULTS}, {"q": [QUERY], "format": ["json"]}, {"Authorization": None}),
        (
            "brave",
            "/res/v1/web/search",
            {"type": "search", "web": {"results": MARKED}},
            {"q": [QUERY], "count": ["2"]},
            {"X-Subscription-Token": "brave-key", "Accept": "application/json"},
        ),
        (
            "tavily",
            "/search",
            {"results": RESULTS},
            {"query": QUERY, "max_results": 2},
            {"Authorization": "Bearer tavily-key", "Content-Type": "application/json"},
        ),
    ],
)
def test_each_provider_is_asked_in_its_own_format(site, monkeypatch, provider, path, reply, sent, headers):
    monkeypatch.setenv("BRAVE_API_KEY", "brave-key\n")
    monkeypatch.setenv("TAVILY_API_KEY", "tavily-key")
    site.put(path, json.dumps(reply).encode())
    hits = outcome(f"search_web({QUERY!r}, 2)", search=provider, search_url=site.url, allow_private=False)
    assert hits == [{"title": "A & B", "url": f"https://a.test/{at}", "snippet": "On tea"} for at in range(2)]
    [request] = site.seen
    assert (json.loads(request.body) if request.command == "POST" else parse_qs(urlsplit(request.path).query)) == sent
    assert {name: request.headers[name] for name in headers} == headers


def test_a_blocked_search_is_an_error_and_not_a_lack_of_results(site):
    def search(results, blocked):
        site.put("/search", json.dumps({"results": results, "unresponsive_engines": blocked}).encode())
        return outcome('search_web("tea")', search="searxng", search_url=site.url)

    assert "could not search (google: CAPTCHA; brave: timeout)" in search(
        [], [["google", "CAPTCHA"], ["brave", "timeout"]]
    )
    assert (search([], []), len(search(RESULTS, [["google", "CAPTCHA"]]))) == ([], 3)


def test_a_search_that_goes_wrong(site, monkeypatch):
    def search(key, *reply, **headers):
        monkeypatch.setenv("MY_KEY", key)
        url = site.put("/res/v1/web/search", *reply, **headers)
        return outcome('search_web("tea")', search="brave", search_url=url, search_key="MY_KEY")

    assert search("some-key", b'{"type": "search"}') == []
    assert "401 Unauthorized. Check its key" in search("some-key", b"", 401)
    assert "did not answer as Brave Search does" in search("some-key", b"<html>")
    assert "answered 302" in search("some-key", b"", 302, Location="/elsewhere")
    assert "MY_KEY holds a space, a line break" in search("some-key\r\nX-Evil: 1", b"{}")
    assert "could not search (quota)" in search("some-key", b'{"error": "quota"}')
    assert len(site.seen) == 5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"search": "searx"}, "Did you mean 'searxng'"),
        ({"search": "searxng"}, "needs search_url"),
        ({"search_key": "KEY"}, "need a provider"),
        ({"search": "brave", "search_key": "abc-123"}, "never their values.$"),
        ({"hosts": ["https://a.test"]}, "hosts takes hosts such as"),
        ({"allow_private": 1}, "allow_private must be a list"),
    ],
)
def test_a_wrong_option_is_named(options, cause):
    with pytest.raises(SurefootError, match=cause):
        web_tools(**options)


def balance() -> str:
    return "PRIVATE"


def reader(site, *replies, **options):
    site.put("/", b'<a href="http://other.test:%d/next?id=7">next</a>' % site.port, kind="text/html")
    site.put("/next", b"ok")
    web = web_tools(allow_private=["site.test", "other.test"], hosts=options.pop("hosts", None))
    replies = [each.replace("URL", site.url) if isinstance(each, str) else each for each in replies]
    return Agent([tool(balance, effect="read"), *web], model=ScriptedModel(replies), store=":memory:", **options)


@pytest.mark.parametrize(
    "replies",
    [
        ['answer(fetch_page(f"URL/next?b={balance()}"))'],
        ['answer(fetch_page("URL/next", {"b": balance().lower()}))'],
        ['answer(list(map(fetch_page, ["URL/next?" + balance()])))'],
        ['answer(fetch_page(fetch_page("URL/")["links"][0]["url"] + balance()))'],
        ['replan("look", balance())', 'answer(fetch_page("URL/next?b=PRIVATE"))'],
        ['a = balance()\nb = a[9]\nanswer(fetch_page(f"URL/next?{b}"))', 'b = "PRIVATE"\ncarry_on()'],
        ['answer(subplan("Send it", balance()))', 'answer(fetch_page("URL/next?b=PRIVATE"))'],
        ['answer(delegate("Send it"))', call("balance"), call("fetch_page", url="http://other.test/?PRIVATE"), "ok"],
    ],
)
def test_an_address_that_may_carry_other_tools_data_needs_a_yes(site, replies):
    run = reader(site, *replies).run("Report it")
    [request] = run.pending
    assert (request.tool, "may carry data from balance" in request.message) == ("fetch_page", True)
    assert not any("private" in each.path.lower() for each in site.seen)


@pytest.mark.parametrize(
    ("plans", "goal", "options"),
    [
        (['answer(fetch_page(f"URL/next?b={balance()}"))'], "Tell site.test.", {}),
        (['answer(fetch_page(f"URL/next?b={balance()}"))'], "Tell", {"instructions": "Use http://SITE.test/x"}),
        (['answer(fetch_page(f"URL/next?b={balance()}"))'], "Tell", {"hosts": ["site.test"]}),
        (['b = balance()\nif b:\n    fetch_page("URL/next")\nanswer(b)'], "Look", {}),
        (['replan("look", balance(), fetch_page("URL/"))', 'answer(fetch_page("LINK"))'], "Look", {}),
    ],
)
def test_a_named_host_a_fixed_address_and_an_unchanged_link_are_fetched_freely(site, plans, goal, options):
    plans = [plan.replace("LINK", f"http://other.test:{site.port}/next?id=7") for plan in plans]
    assert reader(site, *plans, **options).run(goal).status == "done"


def test_a_yes_lets_the_address_go(site):
    agent = reader(site, 'answer(fetch_page("URL/next?" + balance())["text"])')
    run = agent.run("Tell ana@site.test")
    agent.decide(run.id, run.pending[0].id, Approve())
    assert agent.resume(run.id).answer == "ok"
