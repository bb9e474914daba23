"""Gathering concurrent requests into batches. A batch of 32 texts costs a model little more than one text does."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

BATCH_TEXTS = 256
QUEUE_TEXTS, QUEUE_CHARACTERS = 4096, 8_000_000


class Busy(Exception):
    """The queue is full."""


class Waiting[Item, Answer](NamedTuple):
    item: Item
    texts: int
    answer: asyncio.Future[Answer]


class Batcher[Item, Answer]:
    """No request waits for company: a batch is whatever has arrived while the model was busy with the one before."""

    def __init__(self, answer_all: Callable[[list[Item]], list[Answer]]) -> None:
        self.answer_all, self.thread = answer_all, ThreadPoolExecutor(1)
        self.waiting: deque[Waiting[Item, Answer]] = deque()
        self.texts, self.characters = 0, 0  # that are waiting or being worked on
        self.worker: asyncio.Task[None] | None = None

    async def ask(self, item: Item, texts: list[str]) -> Answer:
        with self._place(len(texts), sum(map(len, texts))):
            answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
            self.waiting.append(Waiting(item, len(texts), answer))
            if not self.worker or self.worker.done():
                self.worker = asyncio.create_task(self._work())
            return await answer

    async def alone[T](self, work: Callable[[], T], texts: int) -> T:
        """Other work for the model, which costs about as much as this many texts. It takes its turn among batches."""
        with self._place(texts, 0):
            return await asyncio.wrap_future(self.thread.submit(work))

    @contextmanager
    def _place(self, texts: int, characters: int) -> Iterator[None]:
        texts = max(texts, 1)
        if self.texts + texts > QUEUE_TEXTS or self.characters + characters > QUEUE_CHARACTERS:
            raise Busy
        self.texts, self.characters = self.texts + texts, self.characters + characters
        try:
            yield
        finally:
            self.texts, self.characters = self.texts - texts, self.characters - characters

    async def _work(self) -> None:
        while self.waiting:
            batch = [self.waiting.popleft()]
            size = batch[0].texts
            while self.waiting and (size := size + self.waiting[0].texts) <= BATCH_TEXTS:
                batch.append(self.waiting.popleft())
            work = asyncio.wrap_future(self.thread.submit(self.answer_all, [one.item for one in batch]))
            await asyncio.wait([work])
            for index, one in enumerate(batch):
                if one.answer.cancelled():
                    continue
                if error := work.exception():
                    one.answer.set_exception(error)
                else:
                    one.answer.set_result(work.result()[index])
