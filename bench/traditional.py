"""A model's accuracy on test texts as they are, and as OpenCC writes them in traditional characters.

Usage: python bench/traditional.py MODEL TEST.csv    (pip install opencc)
"""

import sys
from pathlib import Path

import opencc
from measure import Table
from peers.rows import accuracy, read

import textcls

SPELLINGS = {"Traditional": "s2t", "Taiwan": "s2tw", "Hong Kong": "s2hk"}

if __name__ == "__main__":
    model, rows = textcls.load(sys.argv[1]), read(Path(sys.argv[2]))
    texts = {"Simplified": [text for text, _ in rows]}
    texts |= {name: [*map(opencc.OpenCC(code).convert, texts["Simplified"])] for name, code in SPELLINGS.items()}
    Table(list(texts)).add({name: f"{100 * accuracy(model.predict(one), rows):.2f}" for name, one in texts.items()})
