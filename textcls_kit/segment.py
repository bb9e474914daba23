"""jieba's segmentation, through a tokenizer of our own that nothing else in the process can change."""

import warnings
from functools import cache
from typing import Any


def segment(text: str) -> list[str]:
    """Words that join to give the text back. Guessing at unknown words (HMM) is off: bigrams do that job."""
    return _tokenizer().lcut(text, HMM=False)


@cache
def _tokenizer() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # jieba imports the deprecated pkg_resources where it finds it
        import jieba
    tokenizer = jieba.Tokenizer()
    # Not initialize(): it logs, and trusts a cache file in the temporary folder that all users share.
    tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(tokenizer.get_dict_file())
    tokenizer.initialized = True
    return tokenizer
