"""A settings dataclass as a command line: each field is a flag, and its comment is that flag's line of --help."""

import argparse
from collections.abc import Sequence
from dataclasses import MISSING, fields
from typing import Annotated, Any, Literal, NoReturn, get_args, get_origin

from textcls_kit.errors import UserError
from textcls_kit.settings import Flags, flag, hints, without_none


class Parser(argparse.ArgumentParser):
    def __init__(self, settings: type[Flags], name: str, description: str | None, epilog: str = "") -> None:
        super().__init__(name, description=description, epilog=epilog)
        self.settings, self.flags, types = settings, {}, hints(settings)
        for field in fields(settings):
            kind = without_none(types[field.name])
            if field.name in settings.POSITIONAL:
                many = "*" if get_origin(kind) is list else None
                self.flags[field] = self.add_argument(field.name, nargs=many, metavar=field.name.upper())
            else:  # a flag that is not typed stays out of the result, so that the settings know which ones were chosen
                how, needed = _form(kind, field.default), field.default is MISSING
                self.flags[field] = self.add_argument(
                    flag(field.name), default=argparse.SUPPRESS, required=needed, **how
                )

    def read(self, arguments: Sequence[str]) -> Flags:
        return self.settings(**vars(self.parse_intermixed_args(arguments)))

    def format_help(self) -> str:
        from simple_parsing.docstring import get_attribute_docstring  # it reads source files, so only when asked

        for field, action in self.flags.items():
            shown = field.default not in (None, MISSING) and not isinstance(field.default, bool)
            comment = get_attribute_docstring(self.settings, field.name).comment_inline
            action.help = (comment + f" (default: {field.default})" * shown).replace("%", "%%")
        return super().format_help()

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")


def _form(kind: Any, default: object) -> dict[str, Any]:
    """How argparse is to read a value of this type."""
    if kind is bool:
        return {"action": "store_true" if default is False else argparse.BooleanOptionalAction}
    if get_origin(kind) is Literal:
        return {"choices": get_args(kind)}
    if get_origin(kind) is list:
        names = get_args(kind)[0] is str
        return {"nargs": "+", "action": "extend", "metavar": "NAME" if names else "N", "type": str if names else int}
    if get_origin(kind) is Annotated:
        return {"type": get_args(kind)[0], "metavar": "N" if get_args(kind)[0] is int else "X"}
    return {}
