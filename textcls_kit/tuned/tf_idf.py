"""Class-weighted TF-IDF: how much each piece counts in its word's vector. Flag: --tf-idf.

TF-IDF is from Salton and Buckley (1988), "Term-weighting approaches in automatic text retrieval". Weights that also
use the labels are from Debole and Sebastiani (2003), "Supervised term weighting for automated text categorization".
The exponents and the position numbers were chosen on validation rows.
"""

import numpy as np
from numpy import ndarray as Array

from textcls_kit.data.lengths import slices

PRIOR_TEXTS = 3  # average texts that are counted in for every piece, because one sighting proves little
LOW_HALF = 2**32 - 1  # of a 64-bit number that holds a pair, which sorts much faster than two arrays


def class_weighted_idf(texts: list[Array], texts_of_class: list[Array], pieces: int) -> Array:
    """A piece counts for more when few texts hold it, and when those texts belong to few classes."""
    frequency = document_frequency(texts, pieces)
    idf = 1 + np.log((1 + len(texts)) / (1 + frequency))  # inverse document frequency
    divergence = np.zeros(pieces)  # KL divergence of those texts' classes from the classes of all texts
    for members in filter(len, texts_of_class):
        in_class = document_frequency([texts[i] for i in members.tolist()], pieces)
        prior = len(members) / len(texts)  # this class's share of all texts
        share = (in_class + PRIOR_TEXTS * prior) / (frequency + PRIOR_TEXTS)  # and of the texts that hold the piece
        divergence += share * np.log(share / prior)
    return idf * np.maximum(divergence, 1e-4) ** 0.4


def document_frequency(texts: list[Array], pieces: int) -> Array:
    """The number of texts that hold each piece."""
    frequency = np.zeros(pieces, np.int64)
    for part in slices(texts):
        text_of_piece = np.arange(len(part)).repeat([text.size for text in part])
        pairs = np.sort(text_of_piece << 32 | np.concatenate(part).ravel())
        np.add.at(frequency, pairs[np.diff(pairs, prepend=-1) > 0] & LOW_HALF, 1)
    return frequency


def weigh_in_text(weights: Array, ids: Array, counts: Array, lengths: Array) -> Array:
    """Adjust P pieces' weights to their texts. The texts have `lengths` words, and the words have `counts` pieces."""
    text_of_word = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
    text_of_piece = text_of_word.repeat(counts)
    # Sublinear term frequency: a piece that occurs r times in a text counts 1 + log r times in all.
    repeats = count_repeats(ids, text_of_piece)
    weights = weights * (1 + np.log(repeats)) / repeats
    # Position: a text usually makes its point at its start, and sometimes at its end. The middle counts less.
    position = np.arange(len(counts)) - (lengths.cumsum() - lengths).repeat(lengths)
    from_end = np.maximum(24, 8 * (lengths.repeat(lengths) - 8 - position))  # the last 11 words count as word 24 does
    weights *= ((8 + np.minimum(position, from_end)).astype(np.float32) ** -0.25).repeat(counts)
    # Length normalisation: a long text must not have a larger vector than a short one.
    norms = np.sqrt(np.bincount(text_of_piece, weights * weights * repeats, len(lengths))).clip(min=1e-12)
    return weights * (lengths / norms).astype(np.float32).take(text_of_piece)  # mean pooling divides by the lengths


def count_repeats(ids: Array, text_of_piece: Array) -> Array:
    """How often each piece occurs in its own text. Sorted by id and then by place, those stand side by side."""
    pairs = np.sort(ids.astype(np.int64) << 32 | np.arange(len(ids)))
    places = pairs & LOW_HALF
    groups = pairs - places + text_of_piece.take(places)
    sizes = np.diff(np.flatnonzero(np.diff(groups, prepend=-1, append=-1)))
    repeats = np.empty(len(ids), np.float32)
    repeats[places] = sizes.astype(np.float32).repeat(sizes)
    return repeats
