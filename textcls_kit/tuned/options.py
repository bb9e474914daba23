"""The flags that switch the small model's techniques on and off."""

import os
from collections.abc import Collection
from dataclasses import dataclass

from textcls_kit.errors import require
from textcls_kit.settings import Amount, Share, Whole
from textcls_kit.training.options import RunOptions

ALL_OFF = RunOptions.CLASSIC | {"subwords": False, "tf_idf": False, "window": 0, "table_lr": 0}
ALL_OFF |= {"layer_drop": 0, "adversarial": 0, "balance": 0, "label_smoothing": 0}


@dataclass(kw_only=True)
class SmallModelOptions(RunOptions):
    subwords: bool = True  # a word's vector also draws on its characters and their bigrams
    tf_idf: bool = True  # weight the pieces by class-weighted TF-IDF, and by their position in the text
    window: Whole = 32  # words attend within windows of this many; 0 for the whole text
    cnn: bool = False  # add a convolution beside each layer's attention
    table_lr: Amount = 0.15  # peak rate of Adagrad on the pieces' vectors; at 0 AdamW trains them, at --lr
    adversarial: Amount = 1.5  # adversarial training: how far each word's vector is moved at the end of the run
    balance: Amount = 0.4  # logit adjustment, from 0 to 1: how much of the large classes' advantage to remove
    label_smoothing: Share = 0.1  # share of each target that is spread over all classes
    user_dict: str | None = None  # more words for jieba, one on each line; they are saved with the model
    vectors: str | None = None  # start from the word vectors in this word2vec text file, plain or compressed
    freeze_vectors: bool = False  # leave those vectors as they are

    PRIVATE = RunOptions.PRIVATE | {"user_dict", "vectors", "freeze_vectors"}

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.vectors) or not self.freeze_vectors, "--freeze-vectors needs --vectors")
        require(not (self.vectors and self.init), "give --vectors or --init, not both: a saved model has its vectors")
        require(not self.vectors or os.path.isfile(self.vectors), f"--vectors {self.vectors}: no such file")
        decays = self.weight_decay and not self.table_lr
        require(not (self.freeze_vectors and decays), "--weight-decay would shrink the frozen vectors")

    def needs_pieces(self, saved_vocabulary: Collection[str]) -> bool:
        """Whether a plain word vocabulary is not enough: for these settings, or for the model that was saved."""
        asked = self.subwords or self.tf_idf or self.table_lr or self.user_dict or self.vectors
        return bool(asked) or ("weights" in saved_vocabulary if saved_vocabulary else self.simplify)
