"""The one kind of error that a user is meant to see."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType


class UserError(ValueError):
    """Something the user can put right. The commands print it as one message and exit with status 2."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UserError(message)


@contextmanager
def naming(source: Path | str) -> Iterator[None]:
    """Begin each error with the file that it is about."""
    try:
        yield
    except UserError as error:
        raise type(error)(f"{source}: {error}") from None
    except OSError as error:
        raise UserError(f"{source}: {error.strerror}") from None


def out_of_memory(error: BaseException) -> bool:
    """torch reports a full CPU, CUDA or MPS device as a RuntimeError, each in its own words."""
    words = "allocate memory", "not enough memory", "out of memory"
    return isinstance(error, MemoryError) or any(phrase in str(error).lower() for phrase in words)


def optional(module: str, feature: str) -> ModuleType:
    """Import a library that only one feature needs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        library = module.partition(".")[0]
        raise UserError(f'{feature} needs {library}: run pip install ".[all]" in the textcls folder') from None
