"""Error responses."""

import asyncio
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from nat_ctc.server.schema import Error

_LINGER_SECONDS = 5


class ErrorResponse(JSONResponse):
    """An error in LibreTranslate's JSON format."""

    def __init__(self, error: HTTPException) -> None:
        super().__init__(Error(error=error.detail), error.status_code, error.headers)


class EarlyErrorResponse(ErrorResponse):
    """Responds at once, then reads and discards the rest of the request body.

    If the connection were closed instead, the client would see a broken pipe and not the response.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})
