"""The flags of every training run."""

import os
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from textcls_kit.data.columns import Columns
from textcls_kit.data.options import ColumnOptions
from textcls_kit.errors import require
from textcls_kit.model.hardware import HardwareOptions
from textcls_kit.settings import Merit, Whole

# Where the user's files are is no business of a model file.
PRIVATE = {"data", "out", "resume", "overwrite", "text_column", "label_column", "sheet"}
PRIVATE |= {"init", "teacher", "unlabelled", "user_dict", "vectors", "freeze_vectors"}


@dataclass(kw_only=True)
class RunOptions(ColumnOptions, HardwareOptions):
    """What every training run needs. An approach adds its own fields, and its `CLASSIC` values for them."""

    CLASSIC: ClassVar[dict[str, Any]] = {}
    SHELTER: ClassVar[float] = 2.0  # under --init, about how far a right class's logit stands above the others
    TO_SHORTEN: ClassVar[str] = "fewer --epochs, a lower --max-len, or a GPU"

    data: str = "split_csv"  # a folder with train, val and test files, a folder per class, or one file
    out: str | None = None  # the run folder (default: a new one under runs/)
    seed: Whole = 0  # the same seed gives the same model
    resume: bool = False  # go on from the last checkpoint in --out
    overwrite: bool = False  # replace the model in --out, once the new one is finished
    preset: Literal["default", "classic"] = "default"  # classic is the textbook recipe; other flags override it
    keep_best: Merit = "macro-f1"  # the validation figure that picks the model
    multi_label: bool | None = None  # a text may have several labels, joined by | or in a JSON list
    init: str | None = None  # start from this saved model, keeping its settings, words and classes
    teacher: str | None = None  # also learn from the probabilities of this saved model
    unlabelled: str | None = None  # more texts for the teacher to label

    @property
    def columns(self) -> Columns:
        return replace(super().columns, multi_label=self.multi_label)

    def __post_init__(self) -> None:
        if self.preset == "classic":
            vars(self).update({name: value for name, value in self.CLASSIC.items() if name not in self.given})
        super().__post_init__()
        require(self.precision != "int8", "--precision int8 is for using a model, not for training one")
        require(not (self.resume and self.overwrite), "give --resume or --overwrite, not both")
        require(bool(self.out) or not (self.resume or self.overwrite), "--resume and --overwrite need --out")
        require(bool(self.teacher) or not self.unlabelled, "--unlabelled needs a --teacher to label it")


@dataclass(kw_only=True)
class WordOptions(RunOptions):
    """What a model over jieba's words can be given beside its data."""

    user_dict: str | None = None  # more words for jieba, one a line; they are saved with the model
    vectors: str | None = None  # start from the word vectors in this word2vec text file, plain or compressed
    freeze_vectors: bool = False  # leave those vectors as they are

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.vectors) or not self.freeze_vectors, "--freeze-vectors needs --vectors")
        require(not (self.vectors and self.init), "give --vectors or --init, not both: a saved model has its vectors")
        require(not self.vectors or os.path.isfile(self.vectors), f"--vectors {self.vectors}: no such file")
