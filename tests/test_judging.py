"""Calibration, intervals, comparison and drift, against independent answers."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import accuracy_score, f1_score

from textcls_kit.analysis.comparison import mcnemar, paired_interval
from textcls_kit.analysis.drift import fisher
from textcls_kit.analysis.metrics import Scores, wilson_interval
from textcls_kit.data.labels import joined
from textcls_kit.data.spelling import label_cells
from textcls_kit.model.calibration import calibrate


@pytest.mark.parametrize("temperature", [0.3, 1, 4])
def test_the_temperature_that_made_the_labels_is_found(temperature):
    torch.manual_seed(0)
    logits = 3 * torch.randn(20_000, 5)
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert calibrate(logits * temperature, labels, False, True).temperature == pytest.approx(temperature, rel=0.05)


@pytest.mark.parametrize("rows", [1, 4, 30, 500])
@pytest.mark.parametrize("margin", [0.5, 30])
def test_a_perfect_validation_set_proves_no_more_than_its_size_allows(rows, margin):
    labels = torch.arange(rows) % 3
    logits = margin * torch.eye(3)[labels]
    assert calibrate(logits, labels, False, True).probabilities(logits).max() < (rows + 1) / (rows + 2)


def test_thresholds_follow_the_validation_rows():
    """The first label's scores are all too low, and the second's too high."""
    torch.manual_seed(0)
    truth = (torch.rand(600, 2) < 0.4).float()
    logits = 2 * truth - 1 + torch.tensor([-1.2, 1.2]) + 0.1 * torch.randn(600, 2)
    calibration = calibrate(logits, truth, True, False)
    assert (calibration.choose(calibration.probabilities(logits))[0] == truth.numpy()).all()


def test_intervals_and_tests_equal_scipys():
    rng = np.random.default_rng(0)
    for _ in range(100):
        rows, others = rng.integers(1, 400, 2).tolist()
        right, more = int(rng.integers(rows + 1)), int(rng.integers(others + 1))
        test = stats.binomtest(right, rows)
        assert wilson_interval(right / rows, rows) == pytest.approx(test.proportion_ci(method="wilson"), abs=1e-4)
        assert mcnemar(right, rows - right) == pytest.approx(test.pvalue)
        table, side = (
            [[right, rows - right], [more, others - more]],
            "less" if right / rows < more / others else "greater",
        )
        assert fisher(right, rows, more, others) == pytest.approx(min(1, 2 * stats.fisher_exact(table, side).pvalue))
    assert mcnemar(0, 0) == 1


@pytest.mark.parametrize("rows", [30, 3000])
def test_the_interval_of_a_difference_covers_the_truth(rows):
    draws = np.random.default_rng(0).multinomial(rows, [0.04, 0.1, 0.86], 2000)
    covered = [low <= 0.06 <= high for low, high in (paired_interval(a, b, rows) for a, b, _ in draws)]
    assert 0.93 < np.mean(covered) < 0.99


def test_multi_label_scores_equal_scikit_learns():
    rng, names = np.random.default_rng(0), np.array(["甲", "乙", "丙", "丁"])
    for _ in range(20):
        truth, guesses = rng.random((2, 40, 4)) < 0.35
        scores = Scores(*([joined(names[row]) for row in side] for side in (truth, guesses)), names, multi_label=True)
        assert scores.accuracy == pytest.approx(accuracy_score(truth, guesses))
        assert scores.micro_f1 == pytest.approx(f1_score(truth, guesses, average="micro"))
        assert scores.macro_f1 == pytest.approx(f1_score(truth, guesses, average="macro"))


def test_a_class_without_rows_is_named_and_does_not_pull_macro_f1_down():
    truth, guesses = list("甲甲甲乙乙"), list("甲甲丙乙乙")
    scores = Scores(truth, guesses, list("甲乙丙丁"))
    assert scores.macro_f1 == pytest.approx(f1_score(truth, guesses, labels=list("甲乙"), average="macro"))
    assert scores.headline().endswith("lack 2 of the model's 4 classes (丙, 丁)")
    assert scores.summary()["absent_classes"] == ["丙", "丁"]
    assert "lack" not in Scores(truth, truth, list("甲乙")).headline()


def test_several_labels_from_python_in_any_form():
    marks, expected = np.array([[1, 0, 1], [0, 0, 0]]), ["丙|甲", "[]"]
    for labels in marks, marks > 0, torch.tensor(marks / 1), [{"甲", "丙"}, ()], ["甲|丙", "[]"]:
        assert label_cells(labels, list("甲乙丙"), True) == expected
    assert label_cells([[0.0, 2.0], np.array([1])], list("012"), True) == ["0|2", "1"]
    assert label_cells(marks, ["0", "2"], True) == ["0|2", "[]"]  # no training row had the label 1
