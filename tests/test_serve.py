"""The real server, on a free port of the loopback address."""

import asyncio
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

import textcls
from conftest import ROOT, SAMPLE, command, read_csv, run
from textcls_kit.cli import batching

TEXTS = [text for text, _ in read_csv(SAMPLE / "test.csv")]
MARKUP = "<img src=x onerror=alert(1)>"


@contextmanager
def serving(model, *flags):
    arguments = command("textcls.py", "serve", model, "--port", 0, *flags)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8") as process:
        try:
            line = next(line for line in process.stdout if line.startswith("serving"))
            yield process, int(re.search(r"http://127\.0\.0\.1:(\d+)", line)[1])
        finally:
            process.kill()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    rows = [
        [(text, label.replace("家居", MARKUP)) for text, label in read_csv(SAMPLE / f"{name}.csv")]
        for name in ("train", "val")
    ]
    model = textcls.train(textcls.Config(data=rows[0], val=rows[1], out=folder, epochs=6))
    with serving(folder) as (_, port):
        yield model, port


def ask(port, body=None, path="/predict", method="POST", **how):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, json.dumps(body) if isinstance(body, dict | list) else body, **how)
        response = connection.getresponse()
        return response.status, json.load(response)


def test_each_of_many_callers_gets_the_answer_to_its_own_request(served):
    model, port = served
    requests = [
        {
            "texts": TEXTS[i : i + i % 4],
            "top_k": 1 + i % 5,
            "min_confidence": 0.9 * (i % 2),
            "min_precision": 0.8 * (i % 3 == 0),
        }
        for i in range(116)
    ]
    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(lambda body: ask(port, body), requests))
    for body, (status, reply) in zip(requests, replies, strict=True):
        labels = model.predict(body["texts"], body["min_confidence"], body["min_precision"])
        assert status == 200 and [answer["label"] for answer in reply["predictions"]] == labels
        for answer, row in zip(reply["predictions"], model.predict_proba(body["texts"]), strict=True):
            shown = [one["probability"] for one in [answer, *answer.get("others", [])]]
            assert shown == pytest.approx(
                sorted(row, reverse=True)[: body["top_k"] if answer["label"] else 1], abs=2e-4
            )
    assert ask(port, None, "/health", "GET") == (200, {"status": "ok", "kind": "transformer", "labels": model.labels})


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 422, "JSON"),
        (b'{"texts": [', 422, "JSON"),
        ('{"texts": ["央行"]}'.encode("gbk"), 422, "UTF-8"),
        (b'{"texts": ["\\ud800"]}', 422, "JSON"),
        (b"[" * 100_000, 422, "JSON"),
        (["央行"], 422, "object"),
        ({"text": "央行"}, 422, "texts"),
        ({"texts": "央行"}, 422, "array"),
        ({"texts": ["央行", None]}, 422, "texts.1"),
        ({"texts": ["央行"], "top_k": 0}, 422, "top_k"),
        ({"texts": ["央行"], "min_confidence": 95}, 422, "min_confidence"),
        (b'{"texts": [], "min_precision": NaN}', 422, "min_precision"),
        ({"texts": ["央行"], "min_precision": 0.999}, 422, "promise"),
        ({"texts": ["央"] * 257}, 422, "256"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_malformed_request_is_told_its_fault(served, body, status, cause):
    found, reply = ask(served[1], body)
    assert found == status and cause in reply["detail"] and "央" not in reply["detail"]


def test_a_large_body_is_refused_before_it_is_sent_or_as_it_comes(served):
    assert ask(served[1], headers={"Content-Length": 10**9})[0] == 413
    assert ask(served[1], iter([b" " * 100_001] * 20), encode_chunked=True)[0] == 413
    assert ask(served[1], {"texts": ["央行" * 100_000, ""]})[0] == 200


def test_requests_that_come_together_share_a_batch_and_a_full_queue_refuses_at_once(monkeypatch):
    monkeypatch.setattr(batching, "QUEUE_TEXTS", 10)
    batches, go_on = [], threading.Event()

    def double(items):
        go_on.wait(30)
        batches.append(items)
        return [2 // item for item in items]

    async def scene():
        batcher = batching.Batcher(double)
        first = asyncio.create_task(batcher.ask(0, ["甲"]))
        await asyncio.sleep(0.05)
        rest = [asyncio.create_task(batcher.ask(1 + i % 2, ["乙"])) for i in range(9)]
        await asyncio.sleep(0)
        with pytest.raises(batching.Busy):
            await batcher.ask(1, ["丙"])
        rest.pop().cancel()
        go_on.set()
        with pytest.raises(ZeroDivisionError):  # a batch that fails takes no other with it
            await first
        return await asyncio.gather(*rest), await batcher.ask(2, ["丁"] * 10)

    assert asyncio.run(scene()) == ([2, 1] * 4, 1)
    assert list(map(len, batches)) == [1, 9, 1]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM")
@pytest.mark.parametrize("file", ["format-1/bert.onnx", "format-2/transformer-extras.pt"])
def test_sigterm_lets_a_request_in_flight_finish_and_no_text_is_logged(file):
    model, body = ROOT / "tests/saved" / file, json.dumps({"texts": TEXTS[:50]}).encode()
    with serving(model) as (process, port), closing(http.client.HTTPConnection("127.0.0.1", port)) as slow:
        slow.request("POST", "/predict?text=secret", body[:100], {"Content-Length": len(body)})
        with socket.create_connection(("127.0.0.1", port)) as gone:  # a caller that hangs up
            gone.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\nsecret")
        assert ask(port, {"texts": "secret"})[0] == 422
        process.send_signal(signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        slow.send(body[100:])
        found = json.load(slow.getresponse())["predictions"]
        assert [answer["label"] for answer in found] == textcls.load(model).predict(TEXTS[:50])
        assert (process.wait(30), process.stdout.read()) == (0, "")


def test_a_port_in_use_gets_one_clear_error(served):
    assert "--port" in run("textcls.py", "serve", served[0].file, "--port", served[1], status=2).stderr


def test_the_page_shows_probabilities_and_coloured_words_and_keeps_text_as_text(served):
    browser_file = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not (browser_file or os.environ.get("TEXTCLS_REQUIRE_DOWNLOADS")):
        pytest.skip("needs Chromium or Chrome on the PATH")
    (model, port), text, fetched = served, f"客廳的沙发和装修，卧室的家具和地板 {MARKUP}</p>", []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_file).new_page()
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(f"http://127.0.0.1:{port}/")
        page.locator("#text").press_sequentially(text)
        expect(page.locator("#words")).to_have_text(text, timeout=30_000)
        best = page.locator("#classes tr").first.locator("td").all_text_contents()
        assert best == [MARKUP, "", f"{model.predict_proba([text]).max():.1%}"]
        assert page.locator("#classes tr").count() == 4 and page.locator("img").count() == 0
        sofa = page.locator("#words span", has_text="沙发")
        expect(sofa).to_have_css("background-color", re.compile(r"rgba\(60, 130, 220, 0\.[1-9]"))
        assert float(sofa.get_attribute("title")) == pytest.approx(dict(model.explain(text).words)["沙发"], abs=0.01)
        page.locator("#text").fill("好" * 301)
        expect(page.locator("#status")).to_contain_text("at most 300 characters")
    assert set(fetched) == {f"http://127.0.0.1:{port}/", f"http://127.0.0.1:{port}/explain"}
