"""What a folder holds: the parts of a split, or tables to read as one."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from textcls_kit.console import abridged, note
from textcls_kit.data.tables import SUFFIXES, format_of
from textcls_kit.errors import UserError

SYSTEM_FILE = re.compile(r"\..*|~\$.*|.*~|__MACOSX|__pycache__|thumbs\.db|desktop\.ini|Icon\r", re.IGNORECASE)
NOT_DATA = re.compile(r"(class|classes|labels?|readme|licen[cs]e|stop_?words|vocab|说明)\.txt", re.IGNORECASE)
SHARD = re.compile(r"[-_.](\d+-of-\d+.*|part[-_]?\d+)")  # as in train-00000-of-00002.parquet
PARTS = {  # the later names count only where no earlier one is found
    "train": ["train(ing)?|训练集?"],
    "val": ["val|valid|validation|dev|验证集?|开发集", "eval|evaluation"],
    "test": ["test(ing)?|测试集?"],
}


def visible(folder: Path) -> list[Path]:
    """What the user put in a folder, in an order that does not depend on the file system."""
    try:
        return sorted(path for path in folder.iterdir() if not SYSTEM_FILE.fullmatch(path.name))
    except OSError as error:
        raise UserError(f"cannot list {folder}: {error.strerror}") from None


def spelled(path: Path | str) -> str:
    """A file name as its user sees it, whatever the locale."""
    return os.fsencode(path).decode(errors="backslashreplace")


def stem(path: Path) -> str:
    return spelled(path.name if path.is_dir() else Path(re.sub(r"(?i)\.gz$", "", path.name)).stem)


def is_table(path: Path) -> bool:
    """Whether a file's name says that it holds rows. A .txt file may as well be one text."""
    return format_of(path) in SUFFIXES - {".txt"}


def tables_in(path: Path) -> list[Path]:
    """A file itself, or the files in a folder that may hold rows. Nothing for a folder that has subfolders."""
    if not path.is_dir():
        return [path]
    entries = visible(path)
    if any(map(Path.is_dir, entries)):
        return []
    return [entry for entry in entries if format_of(entry) in SUFFIXES and not NOT_DATA.fullmatch(entry.name)]


def are_numbered(files: list[Path]) -> bool:
    """Whether the files' names differ only in their numbers, as those of one table's shards do."""
    return len({(re.sub(r"\d+", "", SHARD.sub("", stem(file))), format_of(file)) for file in files}) == 1


def part_named(path: Path) -> list[str]:
    """The parts of a split that a name mentions, as cnews.train.txt and test_corpus do."""
    return [part for part, names in PARTS.items() if _mentions("|".join(names), path)]


def find_parts(folder: Path, given: Collection[str] = ()) -> dict[str, list[Path]]:
    """The train, val and test entries of a split folder, except the parts `given`. Nothing for any other path."""
    if not folder.is_dir():
        return {}
    entries = [path for path in visible(folder) if not path.is_dir() and format_of(path) in {*SUFFIXES, ""}]
    entries += _part_folders([path for path in visible(folder) if path.is_dir()])
    parts = {}
    for part, choices in PARTS.items():
        for names in () if part in given else choices:
            found = [path for path in entries if _mentions(names, path)]
            if part != "train":  # a second test file is only named as ignored; a second train file is lost work
                found = [path for path in found if re.fullmatch(names, stem(path).lower())] or found
            if len(found) > 1 and not (are_numbered(found) and all(SHARD.search(stem(path)) for path in found)):
                raise UserError(
                    f"{folder} has several {part} files: {_listed(found)}. Name the files with --data, --val and "
                    f"--test. To read them as one, move them into a subfolder called {part}."
                )
            if found:
                parts[part] = found
                break
    used = [path for paths in parts.values() for path in paths]
    if len(set(used)) < len(used):
        raise UserError(f"{folder}: cannot tell its files apart. Name them with --data, --val and --test.")
    return parts


def note_files(folder: Path, used: dict[str, list[Path]]) -> None:
    """Say what each file of a folder is read for, and which are not read."""
    ignored = [path for path in visible(folder) if path.name != "class.txt"]
    for paths in used.values():
        ignored = [path for path in ignored if path not in paths]
    roles = used | ({"ignored": ignored} if ignored else {})
    note(f"{folder}: " + "; ".join(f"{role}: {_listed(paths)}" for role, paths in roles.items()))


def _part_folders(folders: list[Path]) -> list[Path]:
    """A class may be called "train" or "test" too. But it holds only texts, and stands beside other classes."""
    named = [folder for folder in folders if part_named(folder)]
    if len(named) < len(folders):
        named = [folder for folder in named if any(path.is_dir() or is_table(path) for path in visible(folder))]
    if any("train" in part_named(folder) for folder in named):
        return named
    exact = "|".join(names for choices in PARTS.values() for names in choices)
    return [folder for folder in named if re.fullmatch(exact, stem(folder).lower())]


def _mentions(names: str, path: Path) -> bool:
    return bool(re.search(f"(?<![a-z])({names})(set|data)?(?![a-z])", stem(path).lower()))


def _listed(paths: Iterable[Path]) -> str:
    return abridged(spelled(path.name) for path in paths)
