"""Make one file's download dependable: torch.hub has no timeout and no retry, and keeps a file that was cut short."""

import errno
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException, HTTPMessage
from pathlib import Path
from typing import IO
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from textcls_kit.console import note
from textcls_kit.errors import UserError
from textcls_kit.pretrained.files import parse

Download = Callable[[str, Path, str | None], None]  # takes the address, the file to write and its SHA-256
STALL_SECONDS = 30.0
RETRY_PAUSES = (1.0, 4.0)
LONGEST_PAUSE = 300  # the hub counts requests over five minutes
PRIVATE_MODEL = (
    "\nIf the model is private or gated, fetch it with `hf auth login` and `hf download NAME --local-dir FOLDER` "
    "(from the package huggingface_hub), and then give --pretrained FOLDER."
)
_timeout_lock = threading.RLock()


def fetch_file(url: str, path: Path, pinned_sha256: str | None, download: Download) -> bool:
    """Download and verify one file, with retries. Return False if the model has no such file."""
    pauses = iter(RETRY_PAUSES)
    while True:
        try:
            with _socket_timeout():
                expected = (None, pinned_sha256) if pinned_sha256 else _describe(url)
                if expected is None:
                    return False
                size, sha256 = expected
                download(url, path, sha256)  # RuntimeError on a wrong hash
            if size is not None and path.stat().st_size != size:
                raise ValueError(f"received {path.stat().st_size:,} of {size:,} bytes")
            parse(path)  # A proxy's login page comes with status 200 and its own true size.
            return True
        except (OSError, HTTPException, RuntimeError, ValueError) as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise  # Neither a retry nor a mirror helps a full disk.
            refused = isinstance(error, HTTPError) and error.code < 500 and error.code not in (408, 429)
            if refused or (pause := next(pauses, None)) is None:
                raise download_error(url, error) from error
            if (asked := _asked_wait(error)) > LONGEST_PAUSE:
                raise download_error(url, f"{error}; the server asks us to wait {asked:,.0f} seconds") from error
            note(f"{path.name}: {error}; trying again in {max(pause, asked):.0f} s")
            time.sleep(max(pause, asked))


def _asked_wait(error: Exception) -> float:
    """The seconds that a busy server asks for: in Retry-After, as a number or a date, or in the hub's RateLimit."""
    if not isinstance(error, HTTPError):
        return 0
    retry_after, rate_limit = (error.headers.get(name, "") for name in ("Retry-After", "RateLimit"))
    if date := parsedate_tz(retry_after):
        return mktime_tz(date) - time.time()
    seconds = re.fullmatch(r"\s*(\d+)\s*", retry_after) or (error.code == 429 and re.search(r"\bt=(\d+)", rate_limit))
    return float(seconds[1]) if seconds else 0


def _describe(url: str) -> tuple[int | None, str | None] | None:
    """Ask the hub for a file's size and SHA-256, as far as it knows them. Return None if there is no such file."""
    replies = []

    class RecordRedirects(HTTPRedirectHandler):
        def redirect_request(
            self, req: Request, fp: IO[bytes], code: int, msg: str, headers: HTTPMessage, newurl: str
        ) -> Request:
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


def download_error(url: str, cause: object) -> UserError:
    private = isinstance(cause, HTTPError) and cause.code in (401, 403)  # the hub also says this of a wrong name
    return UserError(
        f"cannot download {url}: {cause}\n"
        "Check the model's name and your connection, or set HF_ENDPOINT to the address of a hub mirror, or give "
        "--pretrained a local folder with config.json, vocab.txt and model.safetensors (or pytorch_model.bin)."
        + PRIVATE_MODEL
        * private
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
