"""Which words drove a prediction: take each word out, and see how far the odds of the answer fall."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from textcls_kit.console import aligned, excerpt
from textcls_kit.data.dictionary import segmenter
from textcls_kit.data.labels import parted
from textcls_kit.data.lengths import shorten
from textcls_kit.errors import require
from textcls_kit.model.classifier import Classifier

# Each word costs a pass over the text. Beyond a limit, only the words that say most on their own are tried.
MOST_WORDS, FEWEST_WORDS, TOKENS = 300, 60, 300_000


@dataclass
class Explanation:
    label: str
    probability: float
    words: list[tuple[str, float]]  # each word with the log-odds that it adds to the label, the largest first
    segments: list[str]  # the whole text, word by word

    def table(self, top: int) -> str:
        """The words that count most, for the label or against it."""
        strongest = sorted(sorted(self.words, key=lambda pair: -abs(pair[1]))[:top], key=lambda pair: -pair[1])
        unit = max((abs(weight) for _, weight in strongest), default=0) / 20 or 1
        lines = aligned([("word", "weight"), *((excerpt(word, 20), f"{weight:+.2f}") for word, weight in strongest)])
        bars = ["", *("-+"[weight > 0] * round(abs(weight) / unit) for _, weight in strongest)]
        body = (f"{line}  {bar}".rstrip() for line, bar in zip(lines.split("\n"), bars, strict=True))
        return "\n".join([f"{self.label}, with probability {self.probability:.4f}", *body])


def explain(model: Classifier, text: str, label: str | None = None) -> Explanation:
    """Weigh each word of a text for a label; by default, for the most probable one."""
    require(isinstance(text, str) and bool(text.strip()), "give one text to explain, and not an empty one")
    require(label is None or label in model.labels, f"the model has no label {label}: {', '.join(model.labels[:50])}")
    probabilities = model.predict_proba([text])
    if label is None:
        given = parted(model.decide(probabilities)[0][0], model.multi_label) or model.labels
        label = max(given, key=lambda name: probabilities[0, model.labels.index(name)])
    column = model.labels.index(label)
    text = text.encode(errors="ignore").decode()  # jieba refuses a lone surrogate, which no model reads anyway
    dictionary = getattr(model.tokenizer, "dictionary", "")
    text = shorten(text, 8 * model.config["max_len"])
    simplified = segmenter(dictionary).cut(text.translate(getattr(model.tokenizer, "simplified", {})), hmm=False)
    words = [text[start:end] for start, end in pairwise([0, *accumulate(map(len, simplified))])]  # as they were typed
    tried = [word for word in dict.fromkeys(words) if word.strip()]
    limit = min(max(TOKENS // len(model.tokenizer.encode(text)), FEWEST_WORDS), MOST_WORDS)
    if len(tried) > limit:
        alone = _log_odds(model, model.scores(["", *tried]), column)
        tried = [tried[i] for i in np.argsort(-abs(alone[1:] - alone[0]))[:limit]]
    variants = model.encode(["".join(word for word in words if word != out) for out in ["", *tried]])
    seen = [0] + [i for i, ids in enumerate(variants) if not np.array_equal(ids, variants[0])]  # the rest were cut off
    whole, *without = _log_odds(model, model.logits([variants[i] for i in seen]), column).tolist()
    weights = [(tried[i - 1], whole - odds) for i, odds in zip(seen[1:], without, strict=True)]
    return Explanation(label, float(probabilities[0, column]), sorted(weights, key=lambda pair: -pair[1]), words)


def _log_odds(model: Classifier, logits: Tensor, column: int) -> np.ndarray:
    """Unlike a probability, these still move when the model is nearly certain."""
    logits = logits / model.calibration.temperature
    others = 0 if model.multi_label else logits.index_fill(1, torch.tensor([column]), -torch.inf).logsumexp(1)
    return (logits[:, column] - others).numpy()
