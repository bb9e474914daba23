"""Draw attention.png: the heads of bert-base-chinese that look most at the next token, the one before, and [SEP].

Usage: python docs/attention.py FONT_FILE    (a font with Chinese characters)
"""

import sys
from pathlib import Path

import torch
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from bert_finetune import WordPiece, pretrained_bert
from textcls_kit.pretrained import hub

TEXT = "央行下调存款准备金率"


@torch.no_grad()
def attention_maps() -> torch.Tensor:  # (layers, heads, T, T)
    pretrained, products = hub.load_pretrained("google-bert/bert-base-chinese"), []
    wordpiece, bert = WordPiece(pretrained.vocabulary, True, 32), pretrained_bert(pretrained)
    for name, part in bert.named_modules():
        if name.endswith("qkv"):
            part.register_forward_hook(lambda module, inputs, output: products.append(output))
    bert(*wordpiece.collate([wordpiece.encode(TEXT)]))
    q, k, _ = torch.stack(products).unflatten(2, (3, 12, 64)).permute(2, 0, 3, 1, 4)
    return (q @ k.mT / 8).softmax(3)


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
