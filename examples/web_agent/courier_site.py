"""A made-up courier's site, with a booking form of three pages and a review. It listens on loopback only."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

PRICES = {"Standard": 6, "Next day": 14}
FORMS = {
    "/": (
        "Sender",
        """<label>Full name <input name="name" required></label>
        <label>Email <input name="email" type="email" required></label>""",
    ),
    "/parcel": (
        "Parcel",
        """<label>Weight in kg <input name="weight" type="number" min="1" max="30" required></label>
        <label>Service <select name="service"><option>Standard<option>Next day</select></label>
        <label><input name="fragile" type="checkbox" value="yes"> Fragile</label>""",
    ),
    "/address": (
        "Address",
        """<label>Street <input name="street" required></label>
        <label>Town <input name="town" required></label>""",
    ),
}
ORDER = [*FORMS, "/review", "/booked"]


class Site(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Pages)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.drafts: dict[str, dict[str, str]] = {}
        self.bookings: list[dict[str, str]] = []


class Pages(BaseHTTPRequestHandler):
    server: Site

    def do_GET(self) -> None:
        visitor, draft = self.visit()
        if self.path in FORMS:
            title, fields = FORMS[self.path]
            body = f'<form method="post">{fields}<button>Next</button></form>'
        elif self.path == "/review" and draft.keys() >= {"name", "weight", "street"}:
            rows = "".join(f"<tr><th>{escape(key)}<td>{escape(value)}" for key, value in draft.items())
            price = PRICES[draft["service"]] + int(draft["weight"]) + 3 * ("fragile" in draft)
            title = "Review"
            body = f'<table>{rows}</table><p>Price: {price} EUR</p><form method="post"><button>Book</button></form>'
        elif self.path == "/booked" and "reference" in draft:
            title, body = "Booked", f"<p>Your reference is {draft['reference']}.</p>"
        else:
            self.send_error(404)
            return
        self.reply(200, visitor, {"Content-Type": "text/html; charset=utf-8"})
        self.wfile.write(f"<!doctype html><title>{title}</title><h1>{title}</h1>{body}".encode())

    def do_POST(self) -> None:
        visitor, draft = self.visit()
        draft |= parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if self.path == "/review":
            draft["reference"] = f"PK-{1001 + len(self.server.bookings)}"
            self.server.bookings.append(dict(draft))
        self.reply(303, visitor, {"Location": ORDER[ORDER.index(self.path) + 1]})

    def visit(self) -> tuple[str, dict[str, str]]:
        cookie = SimpleCookie(self.headers.get("Cookie", "")).get("visitor")
        visitor = cookie.value if cookie and cookie.value in self.server.drafts else secrets.token_hex(8)
        return visitor, self.server.drafts.setdefault(visitor, {})

    def reply(self, status: int, visitor: str, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Set-Cookie": f"visitor={visitor}"}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def serving() -> Iterator[Site]:
    with Site() as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
