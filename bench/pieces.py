"""What the small model saves by handling pieces in arrays, and by weighting each training text only once.

Usage: python bench/pieces.py MODEL SET
"""

import sys
import timeit
from pathlib import Path

from measure import Table
from peers.rows import read

import textcls
from textcls_kit.tuned import SubwordVocabulary


def main(model: str, data: str) -> None:
    vocabulary, texts = textcls.load(model).tokenizer, [text for text, _ in read(Path(data, "test.csv"))[:256]]
    assert isinstance(vocabulary, SubwordVocabulary)
    encoded = vocabulary.encode_all(texts)
    weighted = vocabulary.weigh_once(encoded)
    jobs = {
        "Encode one text at a time": lambda: [vocabulary.encode(text) for text in texts],
        "Encode in arrays": lambda: vocabulary.encode_all(texts),
        "Weight the pieces and make a batch": lambda: vocabulary.collate(encoded),
        "Make a batch of texts that are already weighted": lambda: weighted.collate(weighted.texts),
    }
    table = Table(["Job", "Microseconds a text"])
    for name, job in jobs.items():
        seconds = min(timeit.repeat(job, number=1, repeat=20))
        table.add({"Job": name, "Microseconds a text": f"{1e6 * seconds / len(texts):.1f}"})


if __name__ == "__main__":
    main(*sys.argv[1:])
