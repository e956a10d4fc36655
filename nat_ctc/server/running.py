"""Listen on a port until a signal says to stop."""

import logging
import signal
import socket
import sys

import uvicorn
from starlette.types import ASGIApp

_SWITCH_SECONDS = 0.0005


def listen(host: str, port: int) -> socket.socket:
    """Port 0 is any free port."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OSError(f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port.") from None
    # Connections inherit this. Without it, a response's body waits for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url(listener: socket.socket) -> str:
    """Where clients find it."""
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Returns after SIGTERM, once the requests in hand are answered."""
    # The access log shows query strings, and the form parser's warnings quote the body.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    config = uvicorn.Config(app, access_log=False, log_config=None, proxy_headers=False, server_header=False, ws="none")
    server = uvicorn.Server(config)
    # uvicorn sends the signal again after its shutdown. A clean stop should not then end as a failure.
    signal.signal(signal.SIGTERM, server.handle_exit)
    # A short request needs the GIL many times, and each time waits this long for a thread that parses a document.
    sys.setswitchinterval(_SWITCH_SECONDS)
    server.run([listener])
