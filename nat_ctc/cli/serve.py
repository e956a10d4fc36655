"""`nat-ctc serve`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option


def serve(
    model: Annotated[
        list[Path] | None,
        Option(help="A folder from nat-ctc export. May be repeated. Default: the bundled English-German one."),
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free port.")] = 5000,
    host: Annotated[str, Option(help="The address to listen on. 0.0.0.0 lets other machines in.")] = "127.0.0.1",
    api_key: Annotated[str | None, Option(envvar="NAT_CTC_API_KEY", help="Translate only with this key.")] = None,
    max_bytes: Annotated[int, Option(min=1, max=1 << 22, help="A larger request gets status 413.")] = 1 << 20,
    max_queue: Annotated[int, Option(min=1, help="Maximum pending requests. Further ones get status 429.")] = 256,
    device: Annotated[str, Option(help="cpu, cuda or cuda:N.")] = "cpu",
    threads: Annotated[int | None, Option(min=1, help="Default: all cores.")] = None,
) -> None:
    """Serve translations over HTTP, with LibreTranslate's API."""
    from nat_ctc.extras import advice
    from nat_ctc.server.app import create_app
    from nat_ctc.server.models import Model, Models, can_search
    from nat_ctc.server.running import listen, run, url

    if api_key == "":
        raise ValueError("--api-key is empty. Give a key, or leave the option out.")
    models = Models([Model(folder, device=device, threads=threads) for folder in model or (None,)])
    app = create_app(models, api_key=api_key, max_bytes=max_bytes, max_queue=max_queue)
    with listen(host, port) as listener:
        print(f"Translating {models} at {url(listener)} {'with' if api_key else 'without'} an API key", file=sys.stderr)
        if not can_search():
            print(f"Lists of alternatives will be empty. {advice('numba')}", file=sys.stderr)
        run(app, listener)
