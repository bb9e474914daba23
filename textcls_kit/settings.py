"""Settings as dataclasses: each field is a checked value, a command-line flag and, by its comment, a line of --help."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Self, get_args, get_origin, get_type_hints

from textcls_kit.errors import require

Whole = Annotated[int, "a whole number, 0 or more", lambda x: 0 <= x < 2**63]
Count = Annotated[int, "a whole number, 1 or more", lambda x: 1 <= x < 2**63]
Share = Annotated[float, "at least 0 and below 1", lambda x: 0 <= x < 1]
Probability = Annotated[float, "from 0 to 1", lambda x: 0 <= x <= 1]
Amount = Annotated[float, "a number, 0 or more", lambda x: 0 <= x < math.inf]
Rate = Annotated[float, "a number above 0", lambda x: 0 < x < math.inf]
Merit = Literal["macro-f1", "accuracy", "loss"]


@dataclass(kw_only=True)
class Flags:
    """Checks its values, and remembers in `given` which ones the user chose."""

    POSITIONAL: ClassVar[tuple[str, ...]] = ()  # fields that the command line takes without a flag
    given: ClassVar[set[str]]

    def __new__(cls, **values: Any) -> Self:
        settings = super().__new__(cls)
        vars(settings)["given"] = set(values)
        return settings

    def __post_init__(self) -> None:
        for name, hint in hints(type(self)).items():
            setattr(self, name, _checked(name, getattr(self, name), hint))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def from_dict[T](kind: type[T], values: Mapping[str, Any]) -> T:
    """Make a dataclass from those values that it has a field for."""
    return kind(**{field.name: values[field.name] for field in fields(kind) if field.name in values})  # type: ignore[arg-type]


def hints(settings: type[Flags]) -> dict[str, Any]:
    found = get_type_hints(settings, include_extras=True)
    return {field.name: found[field.name] for field in fields(settings)}


def without_none(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) is UnionType else hint


def _checked(name: str, value: Any, hint: Any) -> Any:
    """Return the value as plain data, which a model file can hold, or refuse it."""
    if value is None and NoneType in get_args(hint):
        return None
    kind = without_none(hint)
    if get_origin(kind) is Annotated:
        number, wanted, allowed = get_args(kind)
        fits = hasattr(value, "__index__" if number is int else "__float__") and allowed(value)
        require(fits, f"{flag(name)} must be {wanted}, not {value!r}")
        return number(value)
    if get_origin(kind) is Literal:
        require(value in get_args(kind), f"{flag(name)} must be one of {', '.join(get_args(kind))}, not {value!r}")
    if get_origin(kind) is list:
        items = value if isinstance(value, list | tuple) else [value]
        return [_checked(name, item, get_args(kind)[0]) for item in items]
    return kind(os.fspath(value) if isinstance(value, os.PathLike) else value) if kind in (str, bool) else value
