"""Real servers on loopback: in a thread, so that tests can reach inside, or as the command."""

import json
import threading
from contextlib import ExitStack
from http.client import HTTPConnection
from typing import NamedTuple

import pytest
import uvicorn

from nat_ctc import Translator
from nat_ctc.server.app import create_app
from nat_ctc.server.models import Model, Models
from nat_ctc.server.running import listen


class Server(NamedTuple):
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def connect(self):
        return HTTPConnection("127.0.0.1", self.port, timeout=120)

    def call(self, path, body=None, content_type="application/json"):
        """The status and the JSON of the answer."""
        connection = self.connect()
        try:
            connection.request("GET" if body is None else "POST", path, body, {"Content-Type": content_type})
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()

    def translate(self, q, **fields):
        return self.call("/translate", json.dumps({"q": q, "source": "en", "target": "de"} | fields))


@pytest.fixture(scope="session")
def translator():
    return Translator(threads=1)


@pytest.fixture(scope="session")
def demo():
    return Model(None, threads=1)


@pytest.fixture(scope="module")
def start(demo):
    """Starts a server for the demo, or for other models."""
    with ExitStack() as stack:

        def start(*models, api_key=None, max_bytes=1 << 20, max_queue=256):
            app = create_app(Models(models or [demo]), api_key=api_key, max_bytes=max_bytes, max_queue=max_queue)
            listener = stack.enter_context(listen("127.0.0.1", 0))
            server = uvicorn.Server(uvicorn.Config(app, access_log=False, log_config=None))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return Server(listener.getsockname()[1])

        yield start


@pytest.fixture(scope="module")
def server(start):
    return start()


@pytest.fixture(scope="session")
def at_port():
    return Server
