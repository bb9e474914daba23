"""A model behind HTTP, on FastAPI and uvicorn. Nothing here logs a text."""

import signal
import socket
from collections.abc import Sequence
from importlib.resources import files
from typing import Annotated, Any

import numpy as np
import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, Field, ValidationError
from starlette.requests import ClientDisconnect

from textcls_kit.api import Model
from textcls_kit.cli.answers import Asked, answers
from textcls_kit.cli.batching import Batcher, Busy
from textcls_kit.console import note
from textcls_kit.data.labels import parted
from textcls_kit.errors import UserError

BODY_BYTES, TEXTS, EXPLAINED_CHARACTERS = 2_000_000, 256, 300  # the most in one request
SHOWN_CLASSES = 20
POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:"


class Predict(BaseModel, strict=True, extra="forbid"):
    texts: list[str] = Field(max_length=TEXTS, fail_fast=True)
    top_k: Annotated[int, Field(ge=1)] | None = None
    min_confidence: Annotated[float, Field(ge=0, le=1)] | None = None
    min_precision: Annotated[float, Field(ge=0, le=1)] | None = None


class Explain(BaseModel, strict=True, extra="forbid"):
    text: str = Field(max_length=EXPLAINED_CHARACTERS)


def application(model: Model, usual: Asked) -> FastAPI:
    """`usual` holds for what a request leaves open."""

    def answer_all(requests: list[tuple[list[str], Asked]]) -> list[list[dict[str, Any]]]:
        found = model.predict_proba([text for texts, _ in requests for text in texts])
        parts = np.split(found, np.cumsum([len(texts) for texts, _ in requests])[:-1])
        return [
            [_record(model, cells, asked.top_k) for cells in answers(model, texts, asked, part)]
            for (texts, asked), part in zip(requests, parts, strict=True)
        ]

    batcher, app = Batcher(answer_all), FastAPI(openapi_url=None)  # FastAPI's own pages need files from the internet
    page = files("textcls_kit.cli").joinpath("page.html").read_text("utf-8")

    async def predict(request: Request) -> JSONResponse:
        body = await _read(request, Predict)
        asked, texts = usual._replace(**body.model_dump(exclude={"texts"}, exclude_none=True)), body.texts
        model.threshold(asked.min_precision)  # so that a promise that cannot be made fails alone, and not its batch
        texts = [text.strip() for text in texts]
        return JSONResponse({"predictions": await batcher.ask((texts, asked), texts)})

    async def explain(request: Request) -> JSONResponse:
        text = (await _read(request, Explain)).text
        return JSONResponse(await batcher.alone(lambda: _explanation(model, text), len(text)))

    async def health(_: Request) -> JSONResponse:
        return JSONResponse({"status": "ok", "kind": model.kind, "labels": model.labels})

    async def home(_: Request) -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": POLICY})

    app.add_route("/predict", predict, ["POST"])
    app.add_route("/explain", explain, ["POST"])
    app.add_route("/health", health)
    app.add_route("/", home)

    @app.exception_handler(UserError)
    async def refuse(_: Request, error: UserError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(Busy)
    async def turn_away(_: Request, error: Busy) -> JSONResponse:
        return JSONResponse({"detail": "the queue is full: try again shortly"}, 503, {"Retry-After": "1"})

    return app


async def _read[Body: BaseModel](request: Request, kind: type[Body]) -> Body:
    """FastAPI would read a body of any size, and quote it in its errors."""
    body = bytearray()
    _limit(int(request.headers.get("content-length", 0)))
    try:
        async for chunk in request.stream():
            body += chunk
            _limit(len(body))
    except ClientDisconnect:
        raise HTTPException(400, "the body is cut short") from None
    try:
        return kind.model_validate_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, fault['loc']))[:40] or 'the body'}: {fault['msg']}" for fault in error.errors()[:3]
        )
        raise UserError(
            f"{'; '.join(faults)}. Send JSON in UTF-8, with the keys {', '.join(kind.model_fields)}."
        ) from None


def _limit(size: int) -> None:
    if size > BODY_BYTES:
        raise HTTPException(413, f"the body is larger than the limit of {BODY_BYTES:,} bytes")


def _record(model: Model, cells: Sequence[Any], top_k: int) -> dict[str, Any]:
    """`cells` are a row of the `predict` command: a label and its probability, and then further pairs."""
    label = parted(cells[0]) if model.multi_label and cells[0] is not None else cells[0]
    record = {"label": label, "probability": cells[1]}
    if top_k > 1:
        pairs = zip(cells[2::2], cells[3::2], strict=True)
        record["others"] = [{"label": label, "probability": p} for label, p in pairs if label is not None]
    return record


def _explanation(model: Model, text: str) -> dict[str, Any]:
    explanation, probabilities = model.explain(text), model.predict_proba([text])[0].tolist()
    weights, ranked = (
        dict(explanation.words),
        sorted(zip(model.labels, probabilities, strict=True), key=lambda x: -x[1]),
    )
    return {
        "label": explanation.label,
        "classes": [{"label": label, "probability": round(p, 4)} for label, p in ranked[:SHOWN_CLASSES]],
        "words": [{"word": word, "weight": round(weights.get(word, 0), 4)} for word in explanation.segments],
    }


def run_server(model: Model, usual: Asked, host: str, port: int) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish the requests in flight."""
    model.predict(["预热"])  # the first call loads jieba
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen on {host}, port {port}: {error}. Give another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer would wait 40 ms
    server = uvicorn.Server(uvicorn.Config(application(model, usual), log_level="warning", access_log=False))
    signal.signal(signal.SIGTERM, server.handle_exit)  # uvicorn raises it again when it is done, which would kill us
    note(f"serving {model.file} at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    server.run([listener])
