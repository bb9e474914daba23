"""Class-weighted TF-IDF: how much each piece counts in its word's vector. Flag: --tf-idf.

TF-IDF is from Salton and Buckley (1988), "Term-weighting approaches in automatic text retrieval". Weights that also
use the labels are from Debole and Sebastiani (2003), "Supervised term weighting for automated text categorization".
The exponents and the position numbers were chosen on validation rows.
"""

import numpy as np
from numpy import ndarray as Array

PRIOR_TEXTS = 3  # average texts that are counted in for every piece, because one sighting proves little


def class_weighted_idf(texts: list[Array], texts_of_class: list[Array], pieces: int) -> Array:
    """A piece counts for more when few texts hold it, and when those texts belong to few classes."""
    distinct = [np.unique(text) for text in texts]
    frequency = np.bincount(np.concatenate(distinct), minlength=pieces)  # the number of texts that hold each piece
    idf = 1 + np.log((1 + len(texts)) / (1 + frequency))  # inverse document frequency
    divergence = np.zeros(pieces)  # KL divergence of those texts' classes from the classes of all texts
    for members in filter(len, texts_of_class):
        in_class = np.bincount(np.concatenate([distinct[i] for i in members]), minlength=pieces)
        prior = len(members) / len(texts)  # this class's share of all texts
        share = (in_class + PRIOR_TEXTS * prior) / (frequency + PRIOR_TEXTS)  # and of the texts that hold the piece
        divergence += share * np.log(share / prior)
    return idf * np.maximum(divergence, 1e-4) ** 0.4


def weigh_in_text(weights: Array, ids: Array, word_of_piece: Array, text_of_piece: Array, lengths: Array) -> Array:
    """Adjust the weights of a batch's P pieces to their texts, which have `lengths` words."""
    # Sublinear term frequency: a piece that occurs r times in a text counts 1 + log r times in all.
    _, which, counts = np.unique(ids * len(lengths) + text_of_piece, return_inverse=True, return_counts=True)
    repeats = counts[which]
    weights = weights * ((1 + np.log(repeats)) / repeats)
    # Position: a text usually makes its point at its start, and sometimes at its end. The middle counts less.
    position = word_of_piece - (lengths.cumsum() - lengths)[text_of_piece]
    from_end = np.maximum(24, 8 * (lengths[text_of_piece] - 8 - position))  # the last 11 words count as word 24 does
    weights = weights * (8.0 + np.minimum(position, from_end)) ** -0.25
    # Length normalisation: a long text must not have a larger vector than a short one.
    norms = np.sqrt(np.bincount(text_of_piece, weights**2 * repeats, len(lengths)))
    return weights / norms[text_of_piece] * lengths[text_of_piece]  # mean pooling divides by the lengths again
