"""The one notion of "the same text", for splits, for leak counts, and for what a model has trained on."""

import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from hashlib import blake2b

import numpy as np

from textcls_kit.data.traditional import opencc_table

Clean = Callable[[str], str]


def text_hashes(texts: Iterable[str], clean: Clean | None = None) -> np.ndarray:
    """An int64 for each text. It is equal for texts that, once cleaned, differ only in width, case, white space, or
    traditional and simplified characters.

    Models save these numbers, so they must stay the same on every platform and in every version.
    """
    digests = bytearray()
    for text in map(clean, texts) if clean else texts:
        digests += blake2b(plain_form(text).encode(errors="surrogatepass"), digest_size=8).digest()
    return np.frombuffer(digests, "<i8").astype(np.int64)


def plain_form(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().translate(_simplified()).split())


@cache
def _simplified() -> dict[int, int]:
    return str.maketrans(*opencc_table())
