"""A web of a few pages on this machine, with a search engine that answers as SearXNG does."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@contextmanager
def serving(folder):
    """Gives its host and port."""

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=folder)

        def do_GET(self):
            url = urlsplit(self.path)
            if url.path != "/search":
                return super().do_GET()
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(json.dumps({"results": list(search(parse_qs(url.query)["q"][0]))}).encode())

        def log_message(self, *_):
            pass

    def search(query):
        for page in sorted(folder.glob("*.html")):
            html = page.read_text("utf-8")
            if any(word in html.lower() for word in re.findall(r"\w{4,}", query.lower())):
                title, snippet = (re.search(f"<{tag}>(.*?)<", html)[1] for tag in ("title", "p"))
                yield {"url": f"http://{host}/{page.name}", "title": title, "content": snippet}

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield host
        finally:
            server.shutdown()
