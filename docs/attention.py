"""Draw attention.png: the heads of bert-base-chinese that look most at the next token, the one before, and [SEP].

Usage: python docs/attention.py FONT_FILE    (a font with Chinese characters)
"""

import sys
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from bert_finetune import WordPiece, load_pretrained, pretrained_bert

TEXT = "央行下调存款准备金率"


@torch.no_grad()
def attention_maps() -> torch.Tensor:  # (layers, heads, T, T)
    pretrained, maps = load_pretrained("google-bert/bert-base-chinese"), []
    wordpiece = WordPiece(pretrained.vocabulary, True, 32)
    bert: Any = pretrained_bert(pretrained)
    ids, mask = wordpiece.collate([wordpiece.encode(TEXT)])
    x = bert.embeddings(ids)
    for layer in bert.layers:
        q, k = map(layer.attention.split_heads, (layer.attention.query(x), layer.attention.key(x)))
        maps.append((q @ k.mT / q.shape[3] ** 0.5).softmax(3))
        x = layer(x, mask)
    return torch.cat(maps)


def main(font: str) -> None:
    maps, tokens = attention_maps(), ["[CLS]", *TEXT, "[SEP]"]
    itself = torch.eye(len(tokens))
    patterns = [itself.roll(1, 1), itself.roll(-1, 1), itself[-1]]
    figure, face = Figure(figsize=(11, 3.9), layout="constrained"), FontProperties(fname=font)
    for axes, pattern in zip(figure.subplots(1, 3), patterns, strict=True):
        layer, head = divmod(int((maps * pattern).sum((2, 3)).argmax()), 12)
        axes.imshow(maps[layer, head], cmap="Blues", vmin=0, vmax=1)
        axes.set_title(f"layer {layer + 1}, head {head + 1}")
        axes.set_xticks(range(len(tokens)), tokens, fontproperties=face, fontsize=8)
        axes.set_yticks(range(len(tokens)), tokens, fontproperties=face, fontsize=8)
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=90)


if __name__ == "__main__":
    main(sys.argv[1])
