"""Keeping the work bounded: cutting long texts, taking texts in chunks, and grouping them by length."""

from collections.abc import Callable, Iterable, Iterator, Sized

import numpy as np

from textcls_kit.console import note

CHUNK_TEXTS = 16384  # enough to sort into even batches
CHUNK_CHARACTERS = 2_000_000
SLICE_CHARACTERS = 40_000  # few enough that their arrays fit in a core's cache


def head_and_tail[Items: (str, list[str], list[int])](items: Items, limit: int) -> Items:
    """Cut the middle out of a string or list that is too long: a text often begins and ends with its point."""
    return items if len(items) <= limit else items[: limit - limit // 2] + items[len(items) - limit // 2 :]


def shorten(text: str, characters: int) -> str:
    """A rough first cut, so that no time goes into the part of a huge text that the model will never see."""
    return text if len(text) <= characters else head_and_tail(" ".join(text.split()), characters)


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def note_cut(lengths: list[int], max_len: int, unit: str) -> None:
    cut = sum(length > max_len for length in lengths)
    note(f"length limit: {max_len:,} {unit} (--max-len), which cuts {cut:,} training texts ({cut / len(lengths):.1%})")


def chunks[T](items: Iterable[T], characters: Callable[[T], int], most: int = CHUNK_CHARACTERS) -> Iterator[list[T]]:
    """Bounded in rows and in characters, so that memory does not grow with the input. The last may be empty."""
    chunk, size = [], 0
    for item in items:
        chunk.append(item)
        size += characters(item)
        if len(chunk) == CHUNK_TEXTS or size > most:
            yield chunk
            chunk, size = [], 0
    yield chunk


def slices[Text: Sized](texts: list[Text]) -> list[list[Text]]:
    """Texts, plain or encoded, in small chunks of which none is empty."""
    return [chunk for chunk in chunks(texts, len, SLICE_CHARACTERS) if chunk]


def group_by_length(lengths: list[int], tokens: int) -> Iterator[list[int]]:
    """Row numbers in groups of at most `tokens` once padded. Longest first, so each can reuse the last one's memory."""
    order = np.argsort(-np.array(lengths, int), kind="stable").tolist()
    start = 0
    while start < len(order):
        size = max(1, tokens // max(1, lengths[order[start]]))
        yield order[start : start + size]
        start += size
