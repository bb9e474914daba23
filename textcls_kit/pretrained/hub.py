"""Find a pretrained model, and download it from the Hugging Face hub through torch.hub if need be."""

import errno
import os
import re
import shutil
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

import torch

from textcls_kit.console import note
from textcls_kit.errors import UserError
from textcls_kit.pretrained.families import check_architecture
from textcls_kit.pretrained.files import FILES, Pretrained, parse, read_folder

PINNED_MODEL = "google-bert/bert-base-chinese"
PINNED_REVISION = "8f23c25b06e129b6c986331a13d8d025a92cf0ea"
PINNED_SHA256 = {
    "config.json": "88af762cfb15fa9ce183c84dcbfdc9d635196ba635dfe81f265fdd21d67f4c4c",
    "vocab.txt": "45bbac6b341c319adc98a532532882e91a9cefc0329aa57bac9ae761c27b291c",
    "tokenizer_config.json": "0f6d13e6f4da6f9e24f22ada6bc3be571123d858d7c0c05a8a7cd55a9c23c2e8",
    "model.safetensors": "3404a1ffd8da507042e8161013ba2a4fc49858b4e3f8fbf5ce5724f94883aec3",
}
HUB_NAME = re.compile(r"(?!.*(--|\.\.))(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
STALL_SECONDS = 30.0
RETRY_PAUSES = (1.0, 4.0)
_timeout_lock = threading.RLock()


def load_pretrained(name: str) -> Pretrained:
    """Read a local folder or a hub model. A hub model is downloaded once, and needs no network after that."""
    if os.path.isdir(local := os.path.expanduser(name)):
        return read_folder(Path(local))
    model = PINNED_MODEL if name == "bert-base-chinese" else name
    revision = PINNED_REVISION if model == PINNED_MODEL else "main"
    folder = Path(torch.hub.get_dir(), "textcls", f"{model.replace('/', '--')}@{revision}")
    if not HUB_NAME.fullmatch(model):
        raise UserError(f"{name!r} is neither an existing folder nor a hub name such as {PINNED_MODEL}")
    if not os.path.isdir(folder):
        # "models/bret" is a valid hub name, but beside a folder "models" it is far more likely a slip.
        if model != PINNED_MODEL and (os.path.exists(name.split("/")[0]) or name.endswith((".bin", ".safetensors"))):
            raise UserError(f"{name!r} looks like a local path, but is not a folder; give the folder with the model")
        _download_model(model, revision, folder)
    try:
        return read_folder(folder)
    except UserError as error:
        raise UserError(f"{error}. Delete {folder} to download the model again.") from error


def _download_model(model: str, revision: str, folder: Path) -> None:
    """Gather the files in private and publish them by one rename, so that a cached folder is always complete."""
    endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    if not endpoint.startswith(("https://", "http://")):
        raise UserError(f"HF_ENDPOINT must start with https:// or http://, but is {endpoint!r}")
    base = f"{endpoint}/{model}/resolve/{revision}"
    checksums = PINNED_SHA256 if model == PINNED_MODEL else {}
    with suppress(OSError):
        for leftover in folder.parent.glob("*.partial"):
            if time.time() - os.path.getmtime(leftover) > 86_400:  # of a killed run, not of one beside this
                shutil.rmtree(leftover)
    note(f"Downloading {model} to {folder}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(".partial", dir=folder.parent) as private, _socket_timeout():
            staged = Path(private, "model")  # `private` itself is closed to other users of a shared cache.
            staged.mkdir()
            for field, files in FILES.items():
                found = any(_download_file(f"{base}/{file}", staged / file, checksums.get(file)) for file in files)
                if not found and field != "tokenizer":
                    raise _download_error(f"{base}/{' or '.join(files)}", "not found (404)")
                if field == "config":
                    check_architecture(parse(next(staged.iterdir())))
            staged.rename(folder)
    except OSError as error:
        if not os.path.isdir(folder):  # If it is there, a run beside this one finished first, which is as good.
            raise UserError(f"cannot write {folder}: {error.strerror or error}. TORCH_HOME moves the cache.") from error


def _download_file(url: str, path: Path, pinned_sha256: str | None) -> bool:
    """Download and verify one file, with retries. Return False if the model has no such file."""
    pauses = iter(RETRY_PAUSES)
    while True:
        try:
            expected = (None, pinned_sha256) if pinned_sha256 else _describe(url)
            if expected is None:
                return False
            size, sha256 = expected
            torch.hub.download_url_to_file(url, str(path), hash_prefix=sha256)  # RuntimeError on a wrong hash
            if size is not None and path.stat().st_size != size:
                raise ValueError(f"received {path.stat().st_size:,} of {size:,} bytes")
            parse(path)  # A proxy's login page comes with status 200 and its own true size.
            return True
        except (OSError, HTTPException, RuntimeError, ValueError) as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise  # Neither a retry nor a mirror helps a full disk.
            refused = isinstance(error, HTTPError) and error.code < 500 and error.code not in (408, 429)
            if refused or (pause := next(pauses, None)) is None:
                raise _download_error(url, error) from error
            note(f"{path.name}: {error}; trying again")
            time.sleep(pause)


def _describe(url: str) -> tuple[int | None, str | None] | None:
    """Ask the hub for a file's size and SHA-256, as far as it knows them. Return None if there is no such file."""
    replies = []

    class RecordRedirects(HTTPRedirectHandler):
        def redirect_request(self, req: Request, fp: Any, code: int, msg: str, headers: Any, newurl: str) -> Request:
            replies.append(headers)
            return Request(newurl, method="HEAD")

    try:
        with build_opener(RecordRedirects).open(Request(url, method="HEAD")) as reply:
            replies.append(reply.headers)
    except HTTPError as error:
        if error.code == 404 and not any("X-Linked-ETag" in headers for headers in replies):
            return None
        raise

    def header(linked: str, plain: str) -> str:
        # The hub's redirect outranks the storage behind it, whose ETag may be another kind of hash.
        return next((headers[linked] for headers in replies if linked in headers), replies[-1].get(plain, ""))

    size = header("X-Linked-Size", "Content-Length")
    sha256 = re.search(r"\b[0-9a-f]{64}\b", header("X-Linked-ETag", "ETag"))
    return int(size) if size else None, sha256[0] if sha256 else None


def _download_error(url: str, cause: object) -> UserError:
    return UserError(
        f"cannot download {url}: {cause}\n"
        "Check the model's name and your connection, or set HF_ENDPOINT to the address of a hub mirror, or give "
        "--pretrained a local folder with config.json, vocab.txt and model.safetensors (or pytorch_model.bin)."
    )


@contextmanager
def _socket_timeout() -> Iterator[None]:
    """torch.hub takes no timeout, so borrow the process-wide one. The lock keeps threads from restoring it amiss."""
    with _timeout_lock:
        previous = socket.getdefaulttimeout()
        socket.setdefaulttimeout(STALL_SECONDS)
        try:
            yield
        finally:
            socket.setdefaulttimeout(previous)
