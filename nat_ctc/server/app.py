"""The routes."""

import logging
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from nat_ctc.server.batching import Batcher, queue_full
from nat_ctc.server.errors import EarlyErrorResponse, ErrorResponse
from nat_ctc.server.fields import read_request
from nat_ctc.server.models import Models
from nat_ctc.server.schema import DetectedLanguage, Health, TranslateRequest, TranslateResponse, openapi

_PAGE_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'"


class _Translate:
    """The state of /translate."""

    def __init__(self, models: Models, api_key: str | None, max_bytes: int, max_queue: int) -> None:
        self._models, self._api_key, self._max_bytes, self._free_slots = models, api_key, max_bytes, max_queue
        # Beam search is slower, and its first use compiles kernels. It has its own batcher, so other requests do not
        # wait.
        self._translations, self._searches = Batcher(max_queue), Batcher(max_queue)

    async def endpoint(self, request: Request) -> Response:
        if not self._free_slots:
            return EarlyErrorResponse(queue_full())
        self._free_slots -= 1
        try:
            return JSONResponse(await self._respond(await read_request(request, self._max_bytes, self._api_key)))
        except HTTPException as error:
            return EarlyErrorResponse(error) if error.status_code == 413 else ErrorResponse(error)
        except Exception as error:
            # An exception's message may quote the user's text, so only its type and traceback are logged.
            stack = "".join(traceback.format_tb(error.__traceback__))
            logging.getLogger(__name__).error("A request failed with %s:\n%s", type(error).__name__, stack)
            return ErrorResponse(HTTPException(500, "Cannot translate text"))
        finally:
            self._free_slots += 1

    async def _respond(self, request_body: TranslateRequest) -> TranslateResponse:
        model = self._models.choose(request_body.source, request_body.target)
        texts = [request_body.q] if isinstance(request_body.q, str) else request_body.q

        def shaped_like_q(results: list[Any]) -> Any:
            return results[0] if isinstance(request_body.q, str) else results

        best = await self._translations.run(model.html if request_body.format == "html" else model.text, texts)
        answer = TranslateResponse(translatedText=shaped_like_q(best))
        if request_body.alternatives:
            is_html = request_body.format == "html"
            found = [[]] * len(texts) if is_html else await self._searches.run(model.candidates, texts)
            others = ([text for text in each if text != first] for first, each in zip(best, found, strict=True))
            answer["alternatives"] = shaped_like_q([each[: request_body.alternatives] for each in others])
        if request_body.source == "auto":
            answer["detectedLanguage"] = shaped_like_q(
                [DetectedLanguage(language=model.source, confidence=0)] * len(texts)
            )
        return answer


def _constant(response: Callable[[], Response]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(_: Request) -> Response:
        return response()

    return endpoint


async def _error_response(_: Request, error: Any) -> Response:
    return ErrorResponse(error)


def create_app(models: Models, *, api_key: str | None, max_bytes: int, max_queue: int) -> Starlette:
    """The ASGI application. docs/server.md has its API and limits."""
    page, languages, description = Path(__file__).with_name("page.html").read_bytes(), models.languages(), openapi()
    return Starlette(
        routes=[
            Route("/translate", _Translate(models, api_key, max_bytes, max_queue).endpoint, methods=["POST"]),
            Route("/languages", _constant(lambda: JSONResponse(languages)), methods=["GET", "POST"]),
            Route("/health", _constant(lambda: JSONResponse(Health(status="ok")))),
            Route("/openapi.json", _constant(lambda: JSONResponse(description))),
            Route("/", _constant(lambda: HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY}))),
        ],
        middleware=[Middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["*"], allow_headers=["*"])],
        exception_handlers={HTTPException: _error_response},
    )
