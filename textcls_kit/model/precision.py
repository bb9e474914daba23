"""Precision against the share of rows that are answered, and the threshold that keeps a promised precision."""

import math
from typing import Any, NamedTuple

import numpy as np

from textcls_kit.errors import UserError, require

Z = 1.96  # standard deviations that hold 95% of a normal distribution
POINTS = 200  # on a curve, at most
UNFAMILIAR = 0.025  # the share of sure validation texts that are given up, to keep out texts of no class
UNSURE = 0.05  # likewise, of all validation texts: the least sure, even where the precision would allow them
SLACK, SURE = 0.01, 2.0  # a promise of P means: at least P less this, by this many standard errors


class Point(NamedTuple):
    """What happens when the rows with at least this probability are answered."""

    threshold: float
    answered: int
    right: int


def curve(confidence: np.ndarray, right: np.ndarray) -> list[Point]:
    """From the surest rows to all rows. Thresholds have four decimals, as printed probabilities do."""
    order = np.argsort(-confidence, kind="stable")
    sure, hits = confidence[order].astype(float), right[order].cumsum()
    picks = np.linspace(0, len(sure) - 1, min(POINTS, len(sure))).round().astype(int)
    thresholds = np.unique(np.floor(sure[picks] * 10_000) / 10_000)[::-1]
    counts = np.searchsorted(-sure, -thresholds, "right")
    return [Point(float(t), int(n), int(hits[n - 1])) for t, n in zip(thresholds, counts, strict=True) if n]


def reaching(points: list[Point], precision: float) -> Point | None:
    """The point that answers the most rows at this precision, on these very rows."""
    return next((point for point in reversed(points) if point.right >= precision * point.answered), None)


def evidence_for_promises(
    confidence: np.ndarray, familiarity: np.ndarray, lengths: np.ndarray, right: np.ndarray
) -> dict[str, Any]:
    """What a model file keeps of its validation rows: what a text like them is, and the curve of those that are."""
    least = float(np.quantile(familiarity[confidence >= np.median(confidence)], UNFAMILIAR, method="lower"))
    shortest, longest = np.quantile(lengths, [0.005, 0.995]).tolist()
    limits = {"familiarity": least, "lengths": [shortest / 2, 2 * longest]}
    kept = like_validation(limits, familiarity, lengths) & (
        confidence >= np.quantile(confidence, UNSURE, method="lower")
    )
    return limits | {"points": [list(point) for point in curve(confidence[kept], right[kept])]}


def like_validation(limits: dict[str, Any], familiarity: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Which texts a promise can hold for."""
    shortest, longest = limits["lengths"]
    return (familiarity >= limits["familiarity"]) & (lengths >= shortest) & (lengths <= longest)


def threshold_for(precision: float, reference: dict[str, Any]) -> float:
    """The lowest probability to answer at, if new texts like the validation texts are to get this precision."""
    require(0 <= precision <= 1, f"min_precision must be from 0 to 1, not {precision}")
    advice = "Train it again, or give a minimum confidence."
    require(
        "promises" in reference,
        f"this model has no validation results that a promise of precision could rest on. {advice}",
    )
    points = [Point(*point) for point in reference["promises"]["points"]]
    for point in reversed(points):
        if promise(point) >= precision:
            return point.threshold
    why = "are too few to promise" if reaching(points, precision) else "do not reach"
    most = math.floor(100 * max(map(promise, points), default=0)) / 100
    raise UserError(
        f"the model's {reference['rows']:,} validation rows {why} a precision of {precision}: the most that they can "
        f"promise is {most}. Ask for less, or train with more rows."
    )


def promise(point: Point) -> float:
    """The precision that this point's threshold can promise for new rows. The fewer rows it rests on, the less."""
    share = point.right / point.answered
    return min(share, wilson_interval(share, point.answered, SURE)[0] + SLACK)


def wilson_interval(share: float, rows: int, z: float = Z) -> list[float]:
    """The interval of a share, which stays honest for few rows and near 0 or 1. The usual `z` gives 95%."""
    centre, spread = share + z**2 / (2 * rows), z * math.sqrt(share * (1 - share) / rows + (z / (2 * rows)) ** 2)
    return [min(max(edge / (1 + z**2 / rows), 0.0), 1.0) for edge in (centre - spread, centre + spread)]
