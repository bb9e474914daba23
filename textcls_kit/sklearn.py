"""Either approach as a scikit-learn estimator."""

import os
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from textcls_kit.api import Model, load
from textcls_kit.data.atomic import replacing
from textcls_kit.data.frames import Ready
from textcls_kit.data.rows import Rows
from textcls_kit.errors import optional, require
from textcls_kit.model import storage
from textcls_kit.model.classifier import checked
from textcls_kit.training.temporary import temporary_run

optional("sklearn", "TextClassifier")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d  # noqa: E402

FROM_FIT = {"data", "val", "test", "out", "resume", "overwrite", "multi_label", "init"}  # not the caller's to set


class TextClassifier(ClassifierMixin, BaseEstimator):
    """`approach` is "transformer" or "bert", and `settings` are fields of that approach's Config, such as `epochs`.

    After `fit`, `classes_` has the labels, and `model_` is the model that `textcls.load` would give.
    """

    def __init__(self, approach: str = "transformer", verbose: bool = False, **settings: Any) -> None:
        self.approach, self.verbose, self.settings = approach, verbose, settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"approach": self.approach, "verbose": self.verbose} | self.settings

    def set_params(self, **params: Any) -> Self:
        self.approach, self.verbose = params.pop("approach", self.approach), params.pop("verbose", self.verbose)
        self.settings = self.settings | params
        return self

    def fit(self, X: Any, y: Any) -> Self:
        require(self.approach in storage.KINDS, f"approach must be transformer or bert, not {self.approach!r}")
        config = storage.approach(self.approach).Config
        unknown = self.settings.keys() - ({field.name for field in fields(config)} - FROM_FIT)
        require(not unknown, f"the {self.approach} approach of TextClassifier has no setting {', '.join(unknown)}")
        texts, y = _texts(X), column_or_1d(y)
        check_consistent_length(texts, y)
        check_classification_targets(y)
        classes, numbers = np.unique(y, return_inverse=True)
        names = list(map(str, classes))
        rows = Rows(texts, [names[number] for number in numbers])
        with temporary_run(config(data=Ready(rows), multi_label=False, **self.settings), self.verbose) as model:
            self.classes_, self.model_, self._file = classes, model, model.file.read_bytes()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """(texts, classes), with the columns in the order of `classes_`."""
        check_is_fitted(self)
        column = {label: index for index, label in enumerate(self.model_.labels)}
        found = self.model_.predict_proba(_texts(X))[:, [column[str(label)] for label in self.classes_]].astype(float)
        return found / found.sum(1, keepdims=True)  # scikit-learn checks the sums to float64's precision

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `textcls.load` and every verb open. Its labels are strings."""
        check_is_fitted(self)
        with replacing(Path(path)) as file:
            file.write(self._file)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model file and not the model's objects, so that later releases can open it."""
        return {name: value for name, value in vars(self).items() if name != "model_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_file" in state:
            self.model_ = self._loaded()

    def _loaded(self) -> Model:
        with TemporaryDirectory(prefix="textcls-", ignore_cleanup_errors=True) as folder:
            Path(folder, storage.MODEL_FILE).write_bytes(self._file)
            return load(folder, self.settings.get("device", "auto"), self.settings.get("precision", "auto"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, True, False
        return tags


def _texts(X: Any) -> list[str]:
    """From a list, an array, a column, or a table of one column, as a ColumnTransformer gives."""
    one_column = getattr(X, "shape", ())[1:] == (1,)
    return list(map(str, checked(np.asarray(X, object)[:, 0] if one_column else X)))
