"""The downloader, against a loopback hub that serves a tiny model and fails on request."""

import errno
import hashlib
import io
import os
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest
import safetensors.torch
import torch

import bert_finetune
from bert_finetune import load_pretrained
from textcls_kit import HubModel, Pretrained
from textcls_kit.errors import UserError
from textcls_kit.pretrained import downloading, hub


def pickled(value: object) -> bytes:
    torch.save(value, buffer := io.BytesIO())
    return buffer.getvalue()


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


NAME = "someone/tiny-bert"
TOKENS = ["[PAD]", "[UNK]", "\u2028", "我"]
WEIGHTS = {"bert.LayerNorm.gamma": torch.arange(4.0)}
MODEL = {
    "config.json": b'{"hidden_size": 4}',
    "vocab.txt": "\n".join([*TOKENS, ""]).encode(),
    "tokenizer_config.json": b'{"do_lower_case": false}',
    "model.safetensors": safetensors.torch.save(WEIGHTS),
}
OLD_MODEL = {
    "bert_config.json": MODEL["config.json"],
    "vocab.txt": "\r\n".join(TOKENS).encode(),
    "pytorch_model.bin": pickled(WEIGHTS),
}
PAGE = b"<!DOCTYPE html>\n<html>Please log in</html>"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


class Hub(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = dict(MODEL)
        self.faults: dict[str, list[str | int | dict]] = {}  # what befalls each successive download of a file
        self.requests: list[str] = []
        self.redirects = True
        self.closing = threading.Event()


class Handler(BaseHTTPRequestHandler):
    server: Hub

    def do_GET(self) -> None:
        self.server.requests.append(self.path)
        file, stored = self.path.rpartition("/")[2], self.path.startswith("/storage/")
        if (body := self.server.files.get(file)) is None:
            return self.reply(404)
        headers = {"Content-Length": str(len(body))}
        if file in hub.FILES["weights"]:
            if self.server.redirects and not stored:
                linked = {"X-Linked-ETag": f'"{sha256(body)}"', "X-Linked-Size": str(len(body))}
                return self.reply(302, {"Location": f"/storage/{file}", **linked})
            headers["ETag"] = f'"{sha256(b"another kind of hash" if stored else body)}"'
        if self.command == "HEAD":
            return self.reply(200, headers)
        match (self.server.faults.get(file) or [None]).pop(0):
            case int(status):
                self.reply(status)
            case dict(wait):
                self.reply(429, wait)
            case "cut":
                self.reply(200, headers, body[:-2])
            case "stall":
                self.reply(200, headers, body[:2])
                self.server.closing.wait()
            case "corrupt":
                self.reply(200, headers, body[:-1] + b"!")
            case _:
                self.reply(200, headers, body)

    do_HEAD = do_GET

    def reply(self, status: int, headers: dict[str, str] | None = None, body: bytes = b"") -> None:
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args: Any) -> None:
        pass


@pytest.fixture(autouse=True)
def server(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Hub]:
    timeout = socket.getdefaulttimeout()
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
        monkeypatch.setattr(downloading, "RETRY_PAUSES", (0, 0))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hf"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.chdir(tmp_path)
        yield server
        server.closing.set()
        server.shutdown()
    assert socket.getdefaulttimeout() == timeout


def cached() -> list[Path]:
    return list(Path(torch.hub.get_dir()).glob("textcls/*"))


def write_folder(files: dict[str, bytes]) -> str:
    Path("local").mkdir()
    for file, content in files.items():
        Path("local", file).write_bytes(content)
    return "local"


def assert_whole(model: Pretrained) -> None:
    assert (model.config, model.vocabulary) == ({"hidden_size": 4}, TOKENS)
    torch.testing.assert_close(model.weights, WEIGHTS)


def assert_download_fails(cause: str, name: str = NAME) -> None:
    with pytest.raises(UserError, match=f"(?s){cause}.*HF_ENDPOINT.*local folder"):
        load_pretrained(name)
    assert not cached()


@pytest.mark.parametrize("files, tokenizer", [(MODEL, {"do_lower_case": False}), (OLD_MODEL, {})])
def test_downloads_once(server: Hub, capsys: pytest.CaptureFixture, files: dict, tokenizer: dict) -> None:
    server.files = files
    assert_whole(load_pretrained(NAME))
    out, err = capsys.readouterr()
    assert not out and "100%" in err
    server.requests.clear()
    assert_whole(model := load_pretrained(NAME))
    assert model.tokenizer == tokenizer and not server.requests


def test_safetensors_are_preferred(server: Hub) -> None:
    server.files["pytorch_model.bin"] = b"never read"
    assert_whole(load_pretrained(NAME))
    assert_whole(load_pretrained(write_folder(server.files)))


def test_models_do_not_share_files(server: Hub) -> None:
    load_pretrained(NAME)
    server.files["config.json"] = b"{}"
    assert load_pretrained("another/tiny-bert").config == {}


def pin(monkeypatch: pytest.MonkeyPatch) -> HubModel:
    hashes = {file: sha256(content) for file, content in MODEL.items()}
    monkeypatch.setattr(bert_finetune, "BERT_BASE_CHINESE", replace(bert_finetune.BERT_BASE_CHINESE, sha256=hashes))
    return bert_finetune.BERT_BASE_CHINESE


def cache_as_hugging_face_does(name: str, files: dict[str, bytes]) -> None:
    """The layout is checked against huggingface_hub's own reader."""
    import huggingface_hub

    repository = Path("hf", f"models--{name.replace('/', '--')}")
    for file, content in {"refs/main": b"abc", **{f"snapshots/abc/{f}": data for f, data in files.items()}}.items():
        (repository / file).parent.mkdir(parents=True, exist_ok=True)
        (repository / file).write_bytes(content)
    assert huggingface_hub.try_to_load_from_cache(name, "vocab.txt", cache_dir="hf")


def test_a_whole_copy_in_hugging_faces_cache_is_used(server: Hub, monkeypatch: pytest.MonkeyPatch) -> None:
    pin(monkeypatch)
    for name in NAME, "bert-base-chinese":
        cache_as_hugging_face_does(name, MODEL)
        assert_whole(load_pretrained(name))
    assert not server.requests


@pytest.mark.parametrize("files", [{"vocab.txt": MODEL["vocab.txt"]}, MODEL | {"config.json": b"{}"}])
def test_a_partial_or_changed_copy_is_not(server: Hub, monkeypatch: pytest.MonkeyPatch, files: dict) -> None:
    cache_as_hugging_face_does(pin(monkeypatch).name, files)
    assert_whole(load_pretrained("bert-base-chinese"))
    assert server.requests


def test_offline_mode_makes_no_request(server: Hub, monkeypatch: pytest.MonkeyPatch) -> None:
    load_pretrained(NAME)
    server.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_whole(load_pretrained(NAME))
    with pytest.raises(UserError, match="HF_HUB_OFFLINE"):
        load_pretrained("another/tiny-bert")
    assert not server.requests


@pytest.mark.parametrize("header", ["Retry-After", "a date", "RateLimit"])
def test_a_busy_servers_wait_is_honoured(server: Hub, monkeypatch: pytest.MonkeyPatch, header: str) -> None:
    pauses: list[float] = []
    monkeypatch.setattr(downloading.time, "sleep", pauses.append)
    headers = {"Retry-After": {"Retry-After": "40"}, "RateLimit": {"RateLimit": '"resolvers";r=0;t=40'}}
    server.faults["vocab.txt"] = [headers.get(header, {"Retry-After": formatdate(time.time() + 40, usegmt=True)})]
    assert_whole(load_pretrained(NAME))
    assert pauses == [pytest.approx(40, abs=10)]


def test_a_private_model_is_to_be_fetched_by_hand(server: Hub) -> None:
    server.faults["config.json"] = [401]
    with pytest.raises(UserError, match="(?s)private.*hf download.*--pretrained FOLDER"):
        load_pretrained(NAME)


def test_pinned_model_is_held_to_its_checksums(server: Hub, monkeypatch: pytest.MonkeyPatch) -> None:
    assert_download_fails("invalid hash", "bert-base-chinese")
    pinned = pin(monkeypatch)
    assert_whole(load_pretrained("bert-base-chinese"))
    assert server.requests[0] == f"/{pinned.name}/resolve/{pinned.revision}/config.json"
    server.requests.clear()
    assert_whole(load_pretrained(pinned.name))
    assert not server.requests


@pytest.mark.parametrize(
    "file, fault, cause",
    [
        ("vocab.txt", "cut", "received .* bytes"),
        ("model.safetensors", "cut", "invalid hash"),
        ("model.safetensors", "corrupt", "invalid hash"),
        ("config.json", "stall", "timed out"),
        ("tokenizer_config.json", 503, "503"),
        ("config.json", 429, "429"),
    ],
)
def test_faults_are_retried_and_never_cached(
    server: Hub, monkeypatch: pytest.MonkeyPatch, file: str, fault: str | int, cause: str
) -> None:
    if fault == "stall":
        monkeypatch.setattr(downloading, "STALL_SECONDS", 0.3)
    server.faults[file] = [fault] * 4  # All three tries of one run, and the first of the next.
    assert_download_fails(cause)
    assert_whole(load_pretrained(NAME))


def test_plain_etag_is_verified(server: Hub) -> None:
    server.redirects = False
    server.faults["model.safetensors"] = ["corrupt"] * 3
    assert_download_fails("invalid hash")


@pytest.mark.parametrize("file", MODEL)
def test_web_page_is_not_cached(server: Hub, file: str) -> None:
    server.files[file] = PAGE
    assert_download_fails(file)


@pytest.mark.parametrize("status", [401, 403, 404])
def test_refusal_is_not_retried(server: Hub, status: int) -> None:
    server.faults["tokenizer_config.json"] = [status]
    assert_download_fails(str(status))


@pytest.mark.parametrize("file", ["config.json", "vocab.txt", "model.safetensors"])
def test_missing_file_is_named(server: Hub, file: str) -> None:
    del server.files[file]
    assert_download_fails(f"{file}.*404")
    assert sum(path.endswith(f"/{file}") for path in server.requests) == 1
    with pytest.raises(UserError, match=f"local has no {file}"):
        load_pretrained(write_folder(server.files))


def test_overlapping_runs_both_succeed(monkeypatch: pytest.MonkeyPatch) -> None:
    download = torch.hub.download_url_to_file

    def be_overtaken(*args: Any, **kwargs: Any) -> None:
        download(*args, **kwargs)
        monkeypatch.setattr(torch.hub, "download_url_to_file", download)
        assert_whole(load_pretrained(NAME))

    monkeypatch.setattr(torch.hub, "download_url_to_file", be_overtaken)
    assert_whole(load_pretrained(NAME))
    assert len(cached()) == 1


def test_what_a_killed_download_left_is_removed_once_it_is_old() -> None:
    old, recent = (Path(torch.hub.get_dir(), "textcls", f"{name}.partial") for name in ("old", "recent"))
    for leftover in old, recent:
        (leftover / "model").mkdir(parents=True)
    os.utime(old, (0, 0))
    load_pretrained(NAME)
    assert recent.exists() and not old.exists()


def test_full_disk_is_not_blamed_on_the_network(monkeypatch: pytest.MonkeyPatch) -> None:
    def fill_disk(*args: Any, **kwargs: Any) -> None:
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(torch.hub, "download_url_to_file", fill_disk)
    with pytest.raises(UserError, match="No space.*TORCH_HOME"):
        load_pretrained(NAME)
    assert not cached()


def test_endpoint_needs_a_scheme(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HF_ENDPOINT", os.environ["HF_ENDPOINT"].removeprefix("http://"))
    with pytest.raises(UserError, match="HF_ENDPOINT must start with"):
        load_pretrained(NAME)


def test_damaged_cache_says_what_to_delete() -> None:
    load_pretrained(NAME)
    (cached()[0] / "model.safetensors").write_bytes(b"")
    with pytest.raises(UserError, match="Delete .*tiny-bert"):
        load_pretrained(NAME)


@pytest.mark.parametrize(
    "name", ["", "./bert", "a/b/c", "C:\\bert", "my bert", "模型", "a--b", "local/bret", "local/vocab.txt", "model.bin"]
)
def test_bad_name_makes_no_request(server: Hub, name: str) -> None:
    write_folder(MODEL)
    with pytest.raises(UserError, match="folder"):
        load_pretrained(name)
    assert not server.requests


@pytest.mark.parametrize(
    "file, content, cause",
    [
        ("config.json", b"[]", "not a JSON object"),
        ("config.json", b'{"hidden', "Unterminated"),
        ("vocab.txt", b"", "not a WordPiece vocabulary"),
        ("vocab.txt", "我".encode("gbk"), "utf-8"),
        ("model.safetensors", LFS_POINTER, "git lfs pull"),
        ("model.safetensors", MODEL["model.safetensors"][:-1], "damaged"),
        ("pytorch_model.bin", OLD_MODEL["pytorch_model.bin"][:200], "damaged"),
        ("pytorch_model.bin", pickled(torch.nn.ReLU()), "other than weights"),
        ("pytorch_model.bin", pickled([1]), "not a table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_local_file_is_named(file: str, content: bytes, cause: str) -> None:
    with pytest.raises(UserError, match=f"{file}.*{cause}"):
        load_pretrained(write_folder(OLD_MODEL | {file: content}))
