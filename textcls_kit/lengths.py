"""Keeping the work bounded: cutting long texts, and grouping texts by length."""

from collections.abc import Iterator
from typing import Any


def head_and_tail(items: Any, limit: int) -> Any:
    """Cut the middle out of a string or list that is too long: a text often begins and ends with its point."""
    return items if len(items) <= limit else items[: limit - limit // 2] + items[len(items) - limit // 2 :]


def shorten(text: str, characters: int) -> str:
    """A rough first cut, so that no time goes into the part of a huge text that the model will never see."""
    return text if len(text) <= characters else head_and_tail(" ".join(text.split()), characters)


def group_by_length(lengths: list[int], tokens: int) -> Iterator[list[int]]:
    """Row numbers in groups of at most `tokens` once padded. Longest first, so each can reuse the last one's memory."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        size = max(1, tokens // lengths[order[start]])
        yield order[start : start + size]
        start += size
