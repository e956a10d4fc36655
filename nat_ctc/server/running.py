"""Listen on a port until a signal says to stop."""

import logging
import signal
import socket
import sys

import uvicorn
from starlette.types import ASGIApp

_SWITCH_SECONDS = 0.0005


def listen(host: str, port: int) -> socket.socket:
    """Open a listening socket. Port 0 picks a free port."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OSError(f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port.") from None
    # Connections inherit TCP_NODELAY. Without it, a response's body waits until its headers are acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url(listener: socket.socket) -> str:
    """The URL at which clients reach the listener."""
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until SIGTERM, then finish the pending requests and return."""
    # Keep user text out of the logs: the access log shows query strings, and the form parser's warnings quote the body.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    config = uvicorn.Config(app, access_log=False, log_config=None, proxy_headers=False, server_header=False, ws="none")
    server = uvicorn.Server(config)
    # uvicorn raises the signal again after shutting down. This handler makes the exit status 0 nevertheless.
    signal.signal(signal.SIGTERM, server.handle_exit)
    # A short request acquires the GIL many times. While another thread parses a document, each takes one switch
    # interval.
    sys.setswitchinterval(_SWITCH_SECONDS)
    server.run([listener])
