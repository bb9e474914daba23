"""How likely each label is to be wrong, from the scores of models that did not train on its row.

The noise model is the usual one (Frénay and Verleysen, 2014, "Classification in the Presence of Label Noise"): a text
has a true class, of which the scores are evidence, and at some rate its label is another class, picked at random.
"""

import itertools

import torch
from torch import Tensor

SCALES = 2 ** torch.linspace(-1, 2, 25)  # of the scores. Wrong labels make a model unsure, so this is often above 1.
RATES = torch.logspace(-2.7, -0.35, 48)  # from 0.2% to 45%


def true_classes(scores: Tensor, labels: Tensor) -> Tensor:
    """For (rows, classes) log-probabilities and each row's class number: the probability of each true class, given
    both the text and the label. The scale and the rate are those that make the labels most likely."""
    others, given = scores.shape[1] - 1, torch.nn.functional.one_hot(labels, scores.shape[1]).bool()
    fits = torch.stack([_likelihoods((scores * scale).softmax(1)[given], others) for scale in SCALES])
    scale, rate = list(itertools.product(SCALES, RATES))[int(fits.argmax())]
    joint = (scores * scale).softmax(1) * torch.where(given, 1 - rate, rate / others)  # Bayes' rule
    return joint / joint.sum(1, keepdim=True)


def _likelihoods(own: Tensor, others: int) -> Tensor:
    """The labels' log-likelihood at each rate. `own` is the probability that a row's label is its true class."""
    return torch.stack([((1 - rate) * own + rate / others * (1 - own)).log().sum() for rate in RATES])
