"""Read the fields of a request from its JSON, its form or its query string."""

import asyncio
import secrets
from typing import Any
from urllib.parse import parse_qsl

from pydantic import ValidationError
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

from nat_ctc.server.schema import FORM, MULTIPART, TranslateRequest

UPLOAD_SECONDS = 30  # a stalled upload would keep its place in the queue, and keep the server from stopping


async def read_request(request: Request, max_bytes: int, api_key: str | None) -> TranslateRequest:
    """Raises `HTTPException` for a request that is too large, lacks the key or is invalid, in that order."""
    body = await _body(request, max_bytes)
    try:
        fields = _form_fields(request.scope["query_string"]) | await _body_fields(request, body)
    except UnicodeDecodeError:
        raise HTTPException(400, "Invalid request: the text is not UTF-8") from None
    # For an unset field, clients send null in JSON and an empty value in a form.
    fields = {name: value for name, value in fields.items() if value is not None and (value != "" or name == "q")}
    if api_key is not None and not secrets.compare_digest(str(fields.get("api_key", "")).encode(), api_key.encode()):
        raise HTTPException(403, "Invalid API key" if "api_key" in fields else "This server needs an API key (api_key)")
    try:
        return TranslateRequest.model_validate(fields)
    except ValidationError as error:
        raise HTTPException(400, f"Invalid request: {_error_message(error)}") from None


def _error_message(error: ValidationError) -> str:
    first = error.errors()[0]
    name = first["loc"][0]
    if first["type"] == "missing":
        return f"missing {name} parameter"
    return "q must be a string or a list of strings" if name == "q" else f"{name}: {first['msg']}"


async def _body(request: Request, max_bytes: int) -> bytes:
    """Read the body, up to `max_bytes`. Starlette's own limit responds in plain text, but clients expect JSON."""

    def check(size: int) -> None:
        if size > max_bytes:
            cause = f"The request is larger than {max_bytes:,} bytes. Send the text in parts"
            raise HTTPException(413, cause, {"Connection": "close"})

    check(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in request.stream():
                body += chunk
                check(len(body))
    except TimeoutError, ClientDisconnect:
        raise HTTPException(408, f"The request did not arrive within {UPLOAD_SECONDS} seconds") from None
    return bytes(body)


async def _body_fields(request: Request, body: bytes) -> dict[str, Any]:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == FORM or not body:
        return _form_fields(body)
    if media_type == MULTIPART:

        async def receive() -> Message:
            return {"type": "http.request", "body": body}

        form = await Request(request.scope, receive).form(max_files=0, max_part_size=len(body))
        return _to_fields(form.multi_items())
    try:
        fields = from_json(body, cache_strings="keys")
    except ValueError as error:
        raise HTTPException(400, f"Invalid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise HTTPException(400, "Invalid JSON: the body must be an object")
    return fields


def _form_fields(data: bytes) -> dict[str, Any]:
    """Starlette's parser would garble UTF-8 that is not percent-encoded, which is what `curl -d` sends."""
    return _to_fields(parse_qsl(data.decode(), keep_blank_values=True, errors="strict")) if data else {}


def _to_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The pairs as a dictionary. If q is repeated, it becomes a list."""
    texts = [value for name, value in pairs if name == "q"]
    return dict(pairs) | ({"q": texts} if len(texts) > 1 else {})
