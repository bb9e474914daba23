"""A peer behind a plain FastAPI app, which calls its model once for each request.

Usage: python -m peers.service PEER MODEL PORT [WORD ...]

By default FastAPI runs the calls in its pool of threads. With the word `async`, they run one at a time in its loop.
"""

import sys
from importlib import import_module
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel


class Request(BaseModel):
    texts: list[str]


def main(peer: str, model: str, port: str, *words: str) -> None:
    label_all = import_module(f"peers.{peer}").load(Path(model), *(word for word in words if word != "async"))
    label_all(["预热"])

    def predict(request: Request) -> dict[str, list[dict[str, str]]]:
        return {"predictions": [{"label": str(label)} for label in label_all(request.texts)]}

    async def predict_in_loop(request: Request) -> dict[str, list[dict[str, str]]]:
        return predict(request)

    app = FastAPI()
    app.post("/predict")(predict_in_loop if "async" in words else predict)
    uvicorn.run(app, port=int(port), log_level="warning", access_log=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
