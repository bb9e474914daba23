"""Tables in place of files, and the scikit-learn estimator."""

import pickle
import tempfile

import numpy as np
import pandas
import pytest
import torch
from cleanlab.classification import CleanLearning
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import textcls
from conftest import SAMPLE, read_csv, read_json, saved_weights
from textcls_kit.errors import UserError
from textcls_kit.sklearn import TextClassifier

TRAIN, VAL, TEST = (read_csv(SAMPLE / f"{name}.csv") for name in ("train", "val", "test"))
TEXTS, LABELS = map(list, zip(*TRAIN, strict=True))
NEW, TRUTH = map(list, zip(*TEST, strict=True))
FORMS = {
    "pairs": lambda: TRAIN,
    "zip": lambda: zip(TEXTS, LABELS, strict=True),
    "array": lambda: np.array(TRAIN),
    "records": lambda: [{"类别": label, "content": text} for text, label in TRAIN],
    "columns": lambda: {"label": LABELS, "text": np.array(TEXTS)},
    "unnamed": lambda: pandas.DataFrame(TRAIN),
    "frame": lambda: pandas.DataFrame(
        {"id": range(560), "标签": pandas.Categorical(LABELS), "评论": TEXTS}, range(560, 0, -1)
    ),
    "gaps": lambda: pandas.DataFrame(
        [*TRAIN, ("没有标签", None), (None, "财经")], columns=["text", "label"]
    ).convert_dtypes(),
}


def small(tmp_path, out="run", **settings):
    return textcls.train(textcls.Config(out=tmp_path / out, **{"epochs": 1} | settings))


@pytest.mark.parametrize("form", FORMS)
def test_a_table_gives_the_model_that_its_file_gives(form, tmp_path):
    small(tmp_path, "file", data=SAMPLE / "train.csv", val=SAMPLE / "val.csv")
    small(tmp_path, data=FORMS[form](), val=VAL)
    torch.testing.assert_close(saved_weights(tmp_path / "run"), saved_weights(tmp_path / "file"), atol=0, rtol=0)


def test_the_column_rules_apply_to_a_frame(tmp_path):
    frame = pandas.DataFrame(
        {"a": TEXTS, "b": [text[::-1] for text in TEXTS], "y": [float(y == "财经") for y in LABELS]}
    )
    with pytest.raises(UserError, match="the DataFrame: cannot tell which column holds the text"):
        small(tmp_path, data=frame)
    model = small(tmp_path, data=frame, text_column="a", test=frame[:50], unlabelled=pandas.Series(NEW))
    assert model.labels == ["0", "1"] and read_json(tmp_path / "run/metrics.json")["test"]["rows"] == 50
    tagged = pandas.DataFrame({"text": TEXTS, "tags": [{label, "新闻"} for label in LABELS]})
    assert "新闻" in small(tmp_path, "tags", data=tagged, multi_label=True).predict(NEW)[0]


@pytest.mark.parametrize(
    "data", [None, 3, [], TEXTS, [("甲", "a", "b")], {"text": ["甲"], "label": []}, pandas.DataFrame()]
)
def test_what_is_no_labelled_table_gets_one_clear_error(data, tmp_path):
    with pytest.raises(UserError):
        small(tmp_path, data=data)
    assert not (tmp_path / "run").exists()


def test_a_run_on_a_frame_can_be_resumed(train, interrupted, tmp_path):
    frame = pandas.DataFrame(TRAIN, columns=["text", "label"])
    interrupted(data=frame, val=VAL)
    assert train(data=frame, val=VAL, resume=True).evaluate(NEW, TRUTH).accuracy > 0.6


@pytest.fixture
def estimator(approach):
    module, quick = approach
    settings = {name: value for name, value in quick.items() if name != "data"}
    return TextClassifier(module.APPROACH.kind, refit=False, **settings)


def test_the_estimator_is_quiet_leaves_nothing_behind_and_pickles(estimator, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(NotFittedError):
        estimator.predict(NEW)
    random_state = torch.get_rng_state()
    assert estimator.fit(pandas.Series(TEXTS), LABELS).score(NEW, TRUTH) > 0.6
    copy = pickle.loads(pickle.dumps(estimator))
    np.testing.assert_array_equal(copy.predict_proba(NEW), estimator.predict_proba(NEW))
    assert capfd.readouterr() == ("", "") and not [*tmp_path.glob("textcls*"), *tmp_path.glob("runs")]
    assert torch.equal(random_state, torch.get_rng_state())
    assert clone(estimator).get_params() == estimator.get_params() and not hasattr(clone(estimator), "model_")
    copy.save("model.pt")
    assert textcls.load("model.pt").predict(NEW) == estimator.predict(NEW).tolist()


@pytest.mark.parametrize(
    "names", [[10, 9, -1, 2], [1.0, 10.0, 2.0, 3.0], [True, False, False, True], ["1", "1.0", "a|b", ""]]
)
def test_labels_come_back_as_they_were_given(names):
    rename = dict(zip(sorted(set(LABELS)), names, strict=True))
    y, truth = (np.array([rename[label] for label in labels]) for labels in (LABELS, TRUTH))
    fitted = TextClassifier(epochs=3, refit=False).fit(TEXTS, y)
    assert fitted.predict(NEW).dtype == y.dtype and fitted.classes_.tolist() == sorted(set(names))
    assert (fitted.classes_[fitted.predict_proba(NEW).argmax(1)] == truth).mean() > 0.8


def test_it_works_in_scikit_learns_tools(capsys):
    frame = pandas.DataFrame({"id": range(len(TEXTS)), "review": TEXTS})
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["review"])), TextClassifier(epochs=3))
    search = GridSearchCV(pipeline, {"textclassifier__table_lr": [1e-9, 0.15]}, cv=2, error_score="raise")
    assert search.fit(frame, LABELS).best_params_ == {"textclassifier__table_lr": 0.15}
    assert cross_val_score(TextClassifier(epochs=3), TEXTS, LABELS, cv=2, scoring="neg_log_loss").min() > -0.7
    TextClassifier(epochs=1, verbose=True).fit(TEXTS, LABELS)
    assert "validation accuracy" in capsys.readouterr().out
    for wrong in TextClassifier(epoch=1), TextClassifier("svm"), TextClassifier(epochs=0):
        with pytest.raises(ValueError, match="epoch|svm"):
            wrong.fit(TEXTS, LABELS)


def test_cleanlab_finds_flipped_labels_through_it():
    y = np.unique(LABELS, return_inverse=True)[1]
    y[:30] = (y[:30] + 1) % 4
    cleaner = CleanLearning(TextClassifier(epochs=4), cv_n_folds=3, seed=0, find_label_issues_kwargs={"n_jobs": 1})
    assert cleaner.fit(np.array(TEXTS), y).get_label_issues()["is_label_issue"][:30].sum() >= 20
