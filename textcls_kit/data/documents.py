"""Folders in which each file is one text."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from textcls_kit.console import Tally, note
from textcls_kit.data.columns import NoLabels
from textcls_kit.data.lines import MAX_ROW_CHARACTERS, TOO_LONG, read_lines
from textcls_kit.errors import UserError

SYSTEM_FILE = re.compile(r"\..*|~\$.*|.*~|__MACOSX|__pycache__|thumbs\.db|desktop\.ini|Icon\r", re.IGNORECASE)


def visible(folder: Path) -> list[Path]:
    """What the user put in a folder, in an order that does not depend on the file system."""
    try:
        return sorted(path for path in folder.iterdir() if not SYSTEM_FILE.fullmatch(path.name))
    except OSError as error:
        raise UserError(f"cannot list {folder}: {error.strerror}") from None


def spelled(path: Path | str) -> str:
    """A file name as its user sees it, whatever the locale."""
    return os.fsencode(path).decode(errors="backslashreplace")


def folder_examples(folder: Path, skipped: Tally) -> Iterator[tuple[str, str, str]]:
    """The name, text and class of each file in a folder with a subfolder per class."""
    entries = visible(folder)
    classes = [path for path in entries if path.is_dir()]
    if not classes:
        raise NoLabels("has neither a train file nor a subfolder per class. Name the file to read.")
    if loose := [spelled(path.name) for path in entries if not path.is_dir()]:
        note(f"{folder}: ignored {len(loose):,} file(s) outside the class folders, such as {loose[0]}")
    for subfolder in classes:
        if not visible(subfolder):
            note(f"{folder}: ignored the empty folder {spelled(subfolder.name)}")
        for place, text in documents(subfolder, folder, skipped):
            if text:
                yield place, text, spelled(subfolder.name)


def documents(folder: Path, root: Path, skipped: Tally) -> Iterator[tuple[str, str]]:
    """The name and text of each file under a folder. The text of an unusable file is empty."""
    for path in visible(folder):
        if path.is_dir():
            if not folder.resolve().is_relative_to(path.resolve()):  # a link that leads back up
                yield from documents(path, root, skipped)
            continue
        place = spelled(path.relative_to(root).as_posix())
        try:
            text = _document(path)
        except UserError as error:
            skipped.add(f"a file that {error}", place)
            text = ""
        yield place, text


def _document(path: Path) -> str:
    lines, size = [], 0
    for _, line in read_lines(path):
        lines.append(line)
        size += len(line)
        if size > MAX_ROW_CHARACTERS:
            raise UserError(TOO_LONG)
    if text := "".join(lines).replace("\r\n", "\n").strip():
        return text
    raise UserError("is empty")
