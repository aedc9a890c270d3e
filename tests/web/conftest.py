import io
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image
from playwright.sync_api import expect
from processes import serving

expect.set_options(timeout=120_000)


@pytest.fixture(scope="session")
def tiles():
    """A tile server on loopback. Every tile is one green, and `asked` lists their paths."""

    class Tiles(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            Image.new("RGB", (256, 256), (0, 200, 0)).save(tile := io.BytesIO(), "PNG")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(tile.getvalue())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def url(detector, predictor, tiles, tmp_path_factory):
    options = ["--model", detector.output, "--model", predictor.output, "--tiles", tiles.url + "{z}/{x}/{y}.png"]
    with serving(*options, "--sites", tmp_path_factory.mktemp("sites")) as address:
        yield address


@pytest.fixture
def visit(browser):
    """Opens a tab. None may raise an error, run a user's text, or ask anything of an address that it was not given."""
    pages, problems = [], []

    def visit(address, *others):
        pages.append(page := browser.new_page(viewport={"width": 1280, "height": 800}))
        page.set_default_timeout(120_000)
        allowed = (address.partition("#")[0], *others, "blob:", "data:")
        # The browser itself notes each refusal, and each request to a server that has stopped.
        page.on("console", lambda said: "Failed to load resource" in said.text or problems.append(said.text))
        page.on("response", lambda answer: answer.status < 500 or problems.append(answer.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda box: box.accept() if box.type == "confirm" else problems.append(box.message))
        page.on("request", lambda request: request.url.startswith(allowed) or problems.append(request.url))
        page.goto(address)
        return page

    yield visit
    for page in pages:
        page.close()
    assert problems == []
