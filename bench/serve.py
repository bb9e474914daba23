"""`serve` beside a plain FastAPI app around its peer, under 32 clients that each send one text a request.

Usage: python bench/serve.py MODEL SET [--requests 10000] [--systems ours svm "svm async"]

The peers are those of predict.py. No text is sent twice. "Wrong" counts our answers that differ from what the model
gives for that text in Python: in the label, or by more than 0.01 in the probability. The clients run on this machine.
"""

import argparse
import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np
import psutil
from measure import ROOT, Table
from peers.rows import read
from predict import PEERS, peer

import textcls

CLIENTS = 32
COLUMNS = ["System", "Requests/s", "Median, ms", "99%, ms", "Lost", "Wrong", "MB at 25, 50, 75 and 100%"]
SYSTEMS = {"transformer": ["ours", "svm", "svm async"], "bert": ["ours", "hf", "hf async"]}


async def load(port: int, texts: list[str], server: psutil.Process) -> tuple[dict[int, Any], list[float], list[int]]:
    """Each text's answer, the seconds of each request, and the server's memory after each quarter of them."""
    answers, seconds, memory, unsent = {}, [], [], enumerate(texts)

    async def client(session: aiohttp.ClientSession) -> None:
        for number, text in unsent:
            start = time.perf_counter()
            with suppress(aiohttp.ClientError):
                async with session.post(f"http://127.0.0.1:{port}/predict", json={"texts": [text]}) as response:
                    (answers[number],) = (await response.json())["predictions"]
            seconds.append(time.perf_counter() - start)
            if len(seconds) % (len(texts) // 4) == 0:
                memory.append(server.memory_info().rss >> 20)

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
    return answers, seconds, memory


def start(system: str, port: int, args: argparse.Namespace, folder: Path) -> subprocess.Popen[bytes]:
    name, *words = system.split()
    command: list[object] = [ROOT / "textcls.py", "serve", args.model, "--port", port, *words]
    if name != "ours":
        saved = peer(name, [word for word in words if word != "async"], [folder / "unused"], args)[1][3]
        command = ["-m", "peers.service", PEERS[name], saved, port, *words]
    process = subprocess.Popen(
        [sys.executable, *map(str, command)], env=os.environ | {"PYTHONPATH": str(ROOT / "bench")}
    )
    while process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return process
        time.sleep(0.2)
    sys.exit(f"{system} did not start")


def main(args: argparse.Namespace, folder: Path) -> None:
    model, table = textcls.load(args.model), Table(COLUMNS)
    texts = [text for part in ("test", "val", "train") for text, _ in read(args.set / f"{part}.csv")]
    texts = list(dict.fromkeys(texts + [f"{text}。" for text in texts]))[: args.requests]
    labels, confidence = model.decide(model.predict_proba(texts))
    for system in args.systems or SYSTEMS[model.kind]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        with start(system, port, args, folder) as process:
            try:
                asyncio.run(load(port, [f"预热{number}" for number in range(CLIENTS)], psutil.Process(process.pid)))
                began = time.perf_counter()
                answers, seconds, memory = asyncio.run(load(port, texts, psutil.Process(process.pid)))
                rate = len(texts) / (time.perf_counter() - began)
            finally:
                process.terminate()
        wrong = system.startswith("ours") and sum(
            answer["label"] != labels[i] or abs(answer["probability"] - confidence[i]) > 0.01
            for i, answer in answers.items()
        )
        cells = [f"`{system}`", f"{rate:,.1f}", *(f"{1000 * x:,.0f}" for x in np.percentile(seconds, [50, 99]))]
        cells += [str(len(texts) - len(answers)), "" if wrong is False else str(wrong), ", ".join(map(str, memory))]
        table.add(dict(zip(COLUMNS, cells, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("set", type=Path, help="a folder that sets.py has written")
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--systems", nargs="+")
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
