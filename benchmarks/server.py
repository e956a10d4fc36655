"""`nat-ctc serve` beside the library: throughput with 16 clients, and the latency of a lone request.

It needs Linux, to pin processes to cores.
"""

import json
import os
import re
import selectors
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Annotated

import httptools
import psutil
from typer import Argument, BadParameter, Option

from benchmarks.harness import Model, command, print_header, print_machine, print_row, timed
from nat_ctc import Translator
from nat_ctc.text.lines import read_lines

CLIENTS, LONE_LINES, MOST_ROUNDS, MOST_SECONDS = 16, 200, 5, 25


class Client:
    """One connection that stays open. A general HTTP client would cost more than the server that it measures."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self._parser, self._body, self._complete = httptools.HttpResponseParser(self), b"", False

    def on_body(self, data: bytes) -> None:
        self._body += data

    def on_message_complete(self) -> None:
        self._complete = True

    def send(self, fields: dict[str, str]) -> None:
        body, self._body, self._complete = json.dumps(fields).encode(), b"", False
        head = "POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: "
        self.socket.sendall(f"{head}{len(body)}\r\n\r\n".encode() + body)

    def receive(self) -> str | None:
        """The translation, once all of the answer has come."""
        if not (data := self.socket.recv(1 << 16)):
            raise ConnectionError("The server closed the connection.")
        self._parser.feed_data(data)
        return json.loads(self._body)["translatedText"] if self._complete else None


def ask(port: int, clients: int, requests: list[dict[str, str]]) -> list[str]:
    """Each client sends its next request when it has the answer to its last."""
    waiting = enumerate(requests)
    answers: dict[int, str] = {}
    current: dict[Client, int] = {}  # the request that each client waits for
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())

        def send_next(client: Client) -> None:
            for index, fields in islice(waiting, 1):
                current[client] = index
                client.send(fields)

        for client in [Client(port) for _ in range(clients)]:
            selector.register(stack.enter_context(client.socket), selectors.EVENT_READ, client)
            send_next(client)
        while len(answers) < len(requests):
            for key, _ in selector.select():
                if (answer := key.data.receive()) is not None:
                    answers[current[key.data]] = answer
                    send_next(key.data)
    return [answers[index] for index in range(len(requests))]


@contextmanager
def serving(model: Path | None) -> Iterator[tuple[psutil.Process, int]]:
    """A server on this process's cores, and its port."""
    words = [str(Path(sys.executable).with_name("nat-ctc")), "serve", "--port", "0"]
    words += ["--model", str(model)] if model else []
    environment = {name: value for name, value in os.environ.items() if name != "NAT_CTC_API_KEY"}
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=environment) as process:
        assert process.stderr
        try:
            if not (address := re.search(r"127\.0\.0\.1:(\d+)", line := process.stderr.readline())):
                sys.exit(line + process.stderr.read())
            yield psutil.Process(process.pid), int(address[1])
        finally:
            process.terminate()


def measure(call: Callable[[], list[str]], core: int, worker: psutil.Process) -> tuple[list[str], float, float]:
    """The results, and for each of them the milliseconds of wall time and of the `worker`'s CPU time."""
    os.sched_setaffinity(0, {core})
    cpu_before = sum(worker.cpu_times()[:2])
    results, wall = timed(call)
    cpu = 1000 * (sum(worker.cpu_times()[:2]) - cpu_before)
    return results, wall / len(results), cpu / len(results)


def main(
    text: Annotated[Path, Argument(help="One sentence a line. Each request holds one.")],
    model: Model = None,
    count: Annotated[int, Option("--lines", min=1, help="How many lines to use.")] = 2000,
) -> None:
    """Time the server and the library on one core. The clients run on another core, if there is one."""
    if not (lines := list(islice(filter(None, read_lines(text)), count))):
        raise BadParameter(f"{text} has no text.")
    server_core, client_core = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {server_core})
    print_machine("uvicorn", "starlette")
    if server_core == client_core:
        print("The clients share the server's core, so only the CPU times can be compared.")
    translator, library, lone = Translator(model), psutil.Process(), lines[:LONE_LINES]
    expected = translator.translate(lines)
    requests = [{"q": q, "source": translator.source_language, "target": translator.target_language} for q in lines]
    with serving(model) as (server, port):
        cases: dict[str, tuple[Callable[[], list[str]], int, psutil.Process]] = {
            "Library, in bulk": (lambda: translator.translate(lines), server_core, library),
            f"Server, {CLIENTS} clients": (lambda: ask(port, CLIENTS, requests), client_core, server),
            "Library, one sentence at a time": (
                lambda: [translator.translate([line])[0] for line in lone],
                server_core,
                library,
            ),
            "Server, 1 client": (lambda: ask(port, 1, requests[:LONE_LINES]), client_core, server),
        }
        times: dict[str, list[list[float]]] = {name: [] for name in cases}
        memory: list[float] = []
        deadline = time.perf_counter() + MOST_SECONDS
        while len(memory) < MOST_ROUNDS and time.perf_counter() < deadline:
            for name, case in cases.items():  # in turns, so that a change in the machine's speed affects all alike
                results, *milliseconds = measure(*case)
                if results != expected[: len(results)]:
                    sys.exit(f"{name}: the translations differ from the library's.")
                times[name].append(milliseconds)
            memory.append(server.memory_info().rss / 1e6)
    medians = {name: [statistics.median(each) for each in zip(*rows, strict=True)] for name, rows in times.items()}
    print_header("", "Sentences a second", "ms a sentence", "CPU ms a sentence")
    for name, (wall, cpu) in medians.items():
        print_row(name, f"{1000 / wall:,.0f}", f"{wall:.2f}", f"{cpu:.2f}")
    bulk, loaded, direct, alone = medians.values()
    print(f"\nThroughput: {bulk[0] / loaded[0]:.0%} of the library's ({bulk[1] / loaded[1]:.0%} by CPU time).")
    print(f"A lone request: {alone[0] - direct[0]:.2f} ms more than the library.")
    print(f"The server's memory after each round: {', '.join(f'{each:.0f}' for each in memory)} MB.")


app = command(main)
if __name__ == "__main__":
    app()
