"""Pretrained word vectors (Mikolov et al., 2013, word2vec) as the start of the small model's table. Flag: --vectors."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Container
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from textcls_kit.console import note
from textcls_kit.data.lines import decoded_lines
from textcls_kit.errors import UserError, naming, require
from textcls_kit.tuned.subwords import SubwordVocabulary

COMMON_WORDS = 30_000  # the file's first words join the vocabulary too: new texts will hold some of them
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
LENGTH = 3.0  # of each vector
WEIGHT = 4.5  # of such a word at least, against the median piece
DAMPING = 0.01  # of their gradients. Undamped, Adagrad's first steps write over what the vectors know.


def add_vectors(path: Path, vocabulary: SubwordVocabulary, table: Tensor, freeze: bool) -> tuple[Tensor, Tensor]:
    """The table with the file's vectors, and the share of its gradient that each row gets. The vocabulary and the
    table grow by the file's common words."""
    words = {piece[1:-1] for piece in vocabulary.ids if len(piece) > 2 and piece[0] + piece[-1] == "[]"}
    found = read_vectors(path, words, vocabulary.clean)
    covered = len(words & found.keys())
    require(covered > 0, f"{path} holds none of the words of the training texts")
    note(
        f"{path}: vectors for {covered:,} of the {len(words):,} training words "
        f"({covered / len(words):.1%}), and for {len(found) - covered:,} other common words"
    )
    vocabulary.extend([f"[{word}]" for word in found if word not in words])
    rows = [vocabulary.ids[f"[{word}]"] for word in found]
    added = len(vocabulary.ids) - len(table)
    typical = WEIGHT * np.median(vocabulary.weights)
    vocabulary.weights = np.pad(vocabulary.weights, (0, added))
    vocabulary.weights[rows] = np.maximum(vocabulary.weights[rows], typical)
    table = F.pad(table, (0, 0, 0, added))
    table[rows] = LENGTH * _to_width(torch.from_numpy(np.stack(list(found.values()))), table.shape[1])
    return table, torch.ones(len(table)).index_fill(0, torch.tensor(rows), 0 if freeze else DAMPING)


def read_vectors(path: Path, wanted: Container[str], clean: Callable[[str], str]) -> dict[str, np.ndarray]:
    """Stream the file, and parse only the lines of wanted and of common words."""
    found: dict[str, np.ndarray] = {}
    width = 0
    with naming(path), ExitStack() as stack:
        try:
            for number, line in decoded_lines(stack.enter_context(_opened(path, stack))):
                word, _, numbers = line.replace("\t", " ", 1).partition(" ")  # split() would lose U+3000, a token
                if not line.strip() or (number == 1 and word.isdecimal() and numbers.strip().isdecimal()):
                    continue  # the optional first line counts the words and their width
                word = clean(word)
                if word and word not in found and (number <= COMMON_WORDS or word in wanted):
                    width = width or len(numbers.split())
                    if (vector := _parsed(numbers.split(), width, number)) is not None:
                        found[word] = vector
        except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile) as error:
            raise UserError(f"is damaged or cut short ({error})") from None
    return found


def _opened(path: Path, stack: ExitStack) -> Any:
    if path.suffix.lower() != ".zip":
        return OPENERS.get(path.suffix.lower(), open)(path, "rb")
    archive = stack.enter_context(zipfile.ZipFile(path))
    require(bool(archive.infolist()), "is empty")
    return archive.open(max(archive.infolist(), key=lambda member: member.file_size))


def _parsed(fields: list[str], width: int, number: int) -> np.ndarray | None:
    """A line's vector; none for a phrase with a space in it, which is never one word."""
    problem = f"line {number:,} is not a word followed by {width or 'some'} numbers: give word2vec's text form"
    require(len(fields) >= width > 0, problem)
    try:
        vector = np.array(fields[-width:], np.float32)
    except ValueError:
        raise UserError(problem) from None
    require(bool(np.isfinite(vector).all()), problem)
    return vector if len(fields) == width else None


def _to_width(vectors: Tensor, width: int) -> Tensor:
    """Unit vectors of the model's width: the directions in which the words differ most, or zeros to fill up."""
    vectors = F.normalize(vectors)
    centred = vectors - vectors.mean(0)
    directions = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -width:]
    return F.pad(F.normalize(centred @ directions), (0, width - directions.shape[1]))
