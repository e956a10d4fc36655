"""The requests and responses of the API, and its OpenAPI description."""

from typing import Any, Literal, NotRequired, TypedDict

from pydantic import BaseModel, Field, TypeAdapter

from nat_ctc import __version__

JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
_LONGEST_CODE = 35  # what BCP 47 asks implementations to allow


class TranslateRequest(BaseModel):
    """What to translate."""

    q: str | list[str] = Field(description="A text, or a list of texts.")
    source: str = Field(max_length=_LONGEST_CODE, description="A language code, or auto if only one model fits.")
    target: str = Field(max_length=_LONGEST_CODE, description="A language code.")
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(default=0, ge=0, description="The maximum number of alternatives for each text.")
    api_key: str = Field(default="", description="Needed if the server was started with one.")


class DetectedLanguage(TypedDict):
    """The source language of the only model that fits. The text is not examined, so the confidence is 0."""

    language: str
    confidence: float


class TranslateResponse(TypedDict):
    """If q is a list, each field is a list with one entry for each text."""

    translatedText: str | list[str]
    alternatives: NotRequired[list[str] | list[list[str]]]
    detectedLanguage: NotRequired[DetectedLanguage | list[DetectedLanguage]]


class Language(TypedDict):
    """A language, and those that it can be translated into."""

    code: str
    name: str
    targets: list[str]


class Health(TypedDict):
    """The models are loaded, and the server answers."""

    status: Literal["ok"]


class Error(TypedDict):
    """Why a request failed."""

    error: str


_ERRORS = {
    400: "Invalid request",
    403: "Missing or invalid API key",
    408: "The body did not arrive in time",
    413: "The body is too large",
    429: "The queue is full",
    500: "Translation failed",
}


def openapi() -> dict[str, Any]:
    """The document that /openapi.json serves."""
    kinds = TranslateRequest, TranslateResponse, list[Language], Health, Error
    schemas, definitions = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in kinds], ref_template="#/components/schemas/{model}"
    )

    def body(kind: Any, description: str, *media_types: str) -> dict[str, Any]:
        content = {name: {"schema": schemas[kind, "validation"]} for name in (JSON, *media_types)}
        return {"description": description, "content": content}

    errors = {str(status): body(Error, description) for status, description in _ERRORS.items()}
    translate = {
        "requestBody": body(TranslateRequest, "The fields may also be in the query string", FORM, MULTIPART),
        "responses": {"200": body(TranslateResponse, "The translation"), **errors},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "nat-ctc", "version": __version__},
        "paths": {
            "/translate": {"post": translate},
            "/languages": {"get": {"responses": {"200": body(list[Language], "The models' languages")}}},
            "/health": {"get": {"responses": {"200": body(Health, "The server is up")}}},
        },
        "components": {"schemas": definitions["$defs"]},
    }
