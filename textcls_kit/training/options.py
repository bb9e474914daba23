"""The flags of every training run."""

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal

from textcls_kit.data.columns import Columns
from textcls_kit.data.frames import as_source
from textcls_kit.data.options import ColumnOptions
from textcls_kit.errors import require
from textcls_kit.model.hardware import HardwareOptions
from textcls_kit.settings import Amount, Count, Merit, Whole, flag


@dataclass(kw_only=True)
class RunOptions(ColumnOptions, HardwareOptions):
    """What every training run needs. An approach adds its own fields, and its `CLASSIC` values for them."""

    CLASSIC: ClassVar[dict[str, object]] = {"refit": False, "simplify": False, "class_names": False}
    # Settings that --init does not take from its model, because they follow the amount of data or the machine.
    NOT_INHERITED: ClassVar[set[str]] = {"epochs", "batch_size", "max_pieces", "eval_every", "patience", "seed"}
    NOT_INHERITED |= {"device", "precision", "refit"}
    SOURCES: ClassVar[set[str]] = {"data", "val", "test", "unlabelled"}  # each a path or, from Python, a table
    # Settings that are not saved with the model: where the user's files are, and how they were read.
    PRIVATE: ClassVar[set[str]] = SOURCES | {"out", "resume", "overwrite", "init", "teacher"}
    PRIVATE |= {field.name for field in fields(ColumnOptions)}

    data: Any = "split_csv"  # a folder with train, val and test files, a folder per class, or one file
    val: Any = None  # the validation rows (default: the folder's own, or some rows of --data)
    test: Any = None  # the test rows (default: the folder's own, if it has any)
    out: str | None = None  # the run folder (default: a new one under runs/)
    seed: Whole = 0  # the same seed gives the same model
    resume: bool = False  # go on from the last checkpoint in --out
    overwrite: bool = False  # replace the model in --out, once the new one is finished
    preset: Literal["default", "classic"] = "default"  # classic is the textbook recipe; other flags override it
    accumulate: Count = 1  # batches for each optimiser step
    weight_decay: Amount = 0.01  # on matrices, not on biases or LayerNorm
    keep_best: Merit = "macro-f1"  # the validation figure that picks the model
    all_layers: bool = False  # make no early exits, so that prediction always runs every layer
    refit: bool | None = None  # at the end, train on the rows held out for validation too (default: below 2,000 rows)
    simplify: bool = True  # read traditional characters as simplified ones
    class_names: bool = True  # also learn from what the classes are called
    multi_label: bool | None = None  # a text may have several labels, joined by | or in a JSON list
    init: str | None = None  # start from this saved model, keeping its settings, words and classes
    teacher: str | None = None  # also learn from the probabilities of this saved model
    unlabelled: Any = None  # more texts to learn from, labelled by the model itself or by --teacher

    @property
    def columns(self) -> Columns:
        return replace(super().columns, multi_label=self.multi_label)

    def __post_init__(self) -> None:
        if self.preset == "classic":
            vars(self).update({name: value for name, value in self.CLASSIC.items() if name not in self.given})
        super().__post_init__()
        for name in self.SOURCES:
            if name == "data" or getattr(self, name) is not None:
                setattr(self, name, as_source(getattr(self, name), flag(name)))
        require(self.precision != "int8", "--precision int8 is for using a model, not for training one")
        require(not (self.resume and self.overwrite), "give --resume or --overwrite, not both")
        require(bool(self.out) or not (self.resume or self.overwrite), "--resume and --overwrite need --out")
