"""Folders in which each file is one text."""

from collections.abc import Iterator
from pathlib import Path

from textcls_kit.console import Tally, note
from textcls_kit.data.columns import NoLabels
from textcls_kit.data.folders import is_table, note_files, spelled, visible
from textcls_kit.data.lines import MAX_ROW_CHARACTERS, TOO_LONG, read_lines
from textcls_kit.errors import UserError


def folder_examples(folder: Path, skipped: Tally, encoding: str | None) -> Iterator[tuple[str, str, str]]:
    """The name, text and class of each file in a folder with a subfolder per class."""
    classes = [path for path in visible(folder) if path.is_dir()]
    if not classes:
        raise NoLabels("has neither a train file nor a subfolder per class. Name the file to read.")
    note_files(folder, {"a folder per class, each file one text": classes})
    for subfolder in classes:
        if not visible(subfolder):
            note(f"{folder}: ignored the empty folder {spelled(subfolder.name)}")
        for place, text in documents(subfolder, folder, skipped, encoding):
            if text:
                yield place, text, spelled(subfolder.name)


def documents(folder: Path, root: Path, skipped: Tally, encoding: str | None) -> Iterator[tuple[str, str]]:
    """The name and text of each file under a folder. The text of an unusable file is empty."""
    for path in visible(folder):
        if path.is_dir():
            if not folder.resolve().is_relative_to(path.resolve()):  # a link that leads back up
                yield from documents(path, root, skipped, encoding)
            continue
        place = spelled(path.relative_to(root).as_posix())
        try:
            text = _document(path, encoding)
        except UserError as error:
            skipped.add(f"a file that {error}", place)
            text = ""
        yield place, text


def _document(path: Path, encoding: str | None) -> str:
    if is_table(path):
        raise UserError("is a table, not one text")
    lines, size = [], 0
    for _, line in read_lines(path, encoding=encoding):
        lines.append(line)
        size += len(line)
        if size > MAX_ROW_CHARACTERS:
            raise UserError(TOO_LONG)
    if text := "".join(lines).replace("\r\n", "\n").strip():
        return text
    raise UserError("is empty")
