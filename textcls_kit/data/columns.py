"""From the first rows of a table: where its header is, and which columns hold the text and the label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median

from textcls_kit.errors import UserError

Grid = list[list[str]]

TOP_ROWS = 20  # a header is looked for this far down

_TOPIC = "(?:新闻|文章|评论|评价|用户|文本|短信|留言|投诉|问题|工单|反馈|微博|情感|所属|人工|分类)?"
_BODY = "text|sentence|content|body|review|comment|message|document|article|query|question|description|abstract"
_BODY += "|文本|内容|內容|正文|句子|评论|評論|评价|留言|问题|描述|摘要"
_TITLE = "title|headline|标题|標題"
_LABEL = "label|class|category|target|tag|topic|intent|sentiment|标签|標籤|类别|類別|分类|分類|类型|类目|情感|意图|标注"
BODY = re.compile(f"{_TOPIC}({_BODY})[sa]?")
TITLE = re.compile(f"{_TOPIC}({_TITLE})")
LABEL = re.compile(f"{_TOPIC}({_LABEL})s?")
LABEL_NAME = re.compile(f"({_LABEL})(des|desc|name|text|名称|名)")
BOOKKEEPING = re.compile("id|idx|index|date|time|url|source|unnamed:0|序号|编号|日期|时间|来源|备注")
KNOWN = re.compile("|".join(names.pattern for names in (BODY, TITLE, LABEL, LABEL_NAME, BOOKKEEPING)))
# Column names, the most telling first. A class's name comes before its number.
TEXT_NAMES = [re.compile("text|文本"), BODY, TITLE, re.compile(f".*({_BODY}|{_TITLE})")]
LABEL_NAMES = [LABEL_NAME, re.compile("label"), LABEL, re.compile(f".*({_LABEL})(id|编号)?")]
NOT_PROSE = re.compile(r"[-+\d\s.,:/%年月日]+|https?://\S+|[-\w.]*?\d[-\w.]{0,64}", re.ASCII)  # numbers, dates, ids


@dataclass(frozen=True)
class Columns:
    """What the user said of the table: names, or numbers that count from 1."""

    text: Sequence[str] = ()
    label: str | None = None
    sheet: str | None = None
    multi_label: bool | None = None  # whether a cell may hold several labels


class NoLabels(UserError):
    """The data has no labelled row, which a test file is allowed to lack."""


def trim(cell: str) -> str:
    return cell.strip().strip("\ufeff\u200b\0").strip()


def filled_width(cells: list[str]) -> int:
    """The number of cells up to the last that holds something."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def usual_width(rows: Grid) -> tuple[int, float]:
    """The commonest number of cells in a row, and the share of rows that have it."""
    widths = Counter(len(cells) for cells in rows if filled_width(cells)) or Counter([1])
    width = max(sorted(widths), key=widths.__getitem__)
    return width, widths[width] / widths.total()


def width_without_header(rows: Grid, separator: str, labelled: bool) -> int:
    width, share = usual_width(rows)
    if labelled and width == 1 and share < 0.9:  # most lines still wait for their label
        return usual_width([cells for cells in rows if len(cells) > 1])[0]
    return width if labelled or separator == "\t" or share >= 0.9 else 1  # uneven commas are punctuation


def count_names(cells: list[str], columns: Columns) -> int:
    """How many of these cells are column names. One that the user gave counts double, as it settles the matter."""
    given = {_key(name) for name in (*columns.text, columns.label) if name and not name.isdecimal()}
    return sum(2 if key in given else bool(KNOWN.fullmatch(key)) for key in map(_key, cells))


def find_header(rows: Grid, columns: Columns) -> int | None:
    """The index of the row that names the columns, if one does."""
    names = [count_names(cells, columns) for cells in rows[:TOP_ROWS]]
    starts = _possible_starts(rows)
    named = [i for i, count in enumerate(names) if count >= 2 and (i in starts or not _recurs(rows[i], rows))]
    if named:
        return max(named, key=names.__getitem__)
    for index in reversed(starts):
        if _unlike_data(rows[index], rows[index + 1 :], named=names[index] > 0):
            return index
    return None


def count_title_rows(rows: Grid) -> int:
    """In labelled rows without a header: how many stand above the table, set off by an empty row."""
    filled = [filled_width(cells) > 0 for cells in rows[: TOP_ROWS + 2]]
    starts = [index for index in _possible_starts(rows) if index and filled[index - 1 : index + 2] == [0, 1, 1]]
    return next((index for index in starts if _recurs(rows[index], rows[index + 1 :])), 0)


def choose_text(names: list[str], rows: Grid, columns: Columns) -> list[int]:
    if columns.text:
        return [_find(wanted, names, "--text-column", UserError) for wanted in columns.text]
    if len(names) == 1:
        return [0]
    taken = _matching([LABEL_NAME, LABEL], names, range(len(names)))
    free = [i for i in range(len(names)) if i not in taken and not _is_called(columns.label, i, names)]
    named = _matching(TEXT_NAMES, names, free)
    if len(named) == 1:
        titles = _matching([TITLE], names, free) if _matching([BODY], names, named) else []
        return named if _matching(TEXT_NAMES[:1], names, named) else sorted(titles + named)
    prose = {i: sum(len(value) for value in set(_values(rows, i)) if not NOT_PROSE.fullmatch(value)) for i in free}
    wordy = [i for i in named or free if prose[i] * 2 > max(prose.values())]
    if len(named) > 1 or len(wordy) != 1:
        raise UserError(f"cannot tell which column holds the text. {_advice(names, rows)}")
    return wordy


def choose_label(names: list[str], rows: Grid, columns: Columns, text: list[int]) -> int:
    if columns.label:
        label = _find(columns.label, names, "--label-column", NoLabels)
        if label in text:
            raise UserError(f"one column cannot be both the text and the label. {_advice(names, rows)}")
        return label
    free = [i for i, name in enumerate(names) if i not in text and not BOOKKEEPING.fullmatch(_key(name))]
    used = [i for i in free if _values(rows, i)]
    found = _matching(LABEL_NAMES[:2], names, used) or _matching(LABEL_NAMES, names, free)
    if not found:
        found = used if len(used) == 1 else [i for i in used if _repeats(_values(rows, i))]
    if not found:
        raise NoLabels(f"found no column of labels; put a tab or comma between text and label. {_advice(names, rows)}")
    if len(found) > 1:
        raise UserError(f"cannot tell which column holds the label. {_advice(names, rows)}")
    return found[0]


def _key(name: str) -> str:
    """A name without what varies in typing it: case, width, spaces, and a remark in brackets."""
    return re.sub(r"[\s_\ufeff]|(?<=.)\(.*\)", "", unicodedata.normalize("NFKC", name[:200]).casefold())


def _values(rows: Grid, column: int) -> list[str]:
    return [value for cells in rows if column < len(cells) and (value := trim(cells[column]))]


def _repeats(values: list[str]) -> bool:
    return len(set(values)) < 0.8 * len(values)


def _recurs(cells: list[str], below: Grid) -> bool:
    """Whether a cell comes again in its column, as labels do and titles and column names do not."""
    others = [row for row in below if row != cells]  # files that were joined repeat their header
    return any(trim(cell) in _values(others, column) for column, cell in enumerate(cells))


def _possible_starts(rows: Grid) -> list[int]:
    """Rows at which a table may begin: the first, one below an empty row, or one fuller than all above it."""
    starts = []
    fullest = previous = 0
    for index, cells in enumerate(rows[:TOP_ROWS]):
        filled = sum(bool(trim(cell)) for cell in cells)
        if filled > fullest or (filled and not previous):
            starts.append(index)
        if _recurs(cells, rows[index + 1 :]):
            break
        fullest, previous = max(fullest, filled), filled
    return starts


def _unlike_data(cells: list[str], below: Grid, named: bool) -> bool:
    """Whether a row is a header although it holds at most one name that we know."""
    heads = [trim(cell) for cell in cells[: filled_width(cells)]]
    if heads in (["0", "1"], ["", "0", "1"]):  # what pandas calls columns that have no name
        return True
    if any(len(head.encode(errors="replace")) > 30 or head.isdecimal() for head in heads) or _recurs(cells, below):
        return False
    if named:
        return True
    pairs = [(head, values) for column, head in enumerate(heads) if head and (values := _values(below, column))]
    above_numbers = any(
        len(values) > 1 and all(map(NOT_PROSE.fullmatch, values)) and not NOT_PROSE.fullmatch(head)
        for head, values in pairs
    )
    above_labels = any(_repeats(values) for _, values in pairs)
    above_texts = any(2 * len(head) <= median(map(len, values)) for head, values in pairs)
    half_named = bool(_matching(TEXT_NAMES + LABEL_NAMES, heads, range(len(heads))))
    return len(pairs) > 1 and (above_numbers or (above_labels and (above_texts or half_named)))


def _matching(patterns: list[re.Pattern[str]], names: list[str], among: Sequence[int]) -> list[int]:
    """The columns whose names fit the first pattern that any name fits."""
    matches = ([i for i in among if pattern.fullmatch(_key(names[i]))] for pattern in patterns)
    return next(filter(None, matches), [])


def _is_called(wanted: str | None, column: int, names: list[str]) -> bool:
    return wanted is not None and _key(wanted) in (_key(names[column]), str(column + 1))


def _find(wanted: str, names: list[str], flag: str, error: type[UserError]) -> int:
    found = [i for i in range(len(names)) if _is_called(wanted, i, names)]
    if len(found) != 1:
        problem = "fits several columns" if found else "is not a column"
        raise error(f"{flag} {wanted} {problem}. Give a name or a number: {_listing(names, [])}")
    return found[0]


def _listing(names: list[str], example: list[str]) -> str:
    pairs = zip_longest(names[:30], example[: min(30, len(names))], fillvalue="")
    return ", ".join(f"{i} {name}" + (f" ({cell[:12]!r})" if cell else "") for i, (name, cell) in enumerate(pairs, 1))


def _advice(names: list[str], rows: Grid) -> str:
    example = next(filter(filled_width, rows), [])
    return f"The columns are: {_listing(names, example)}. Choose with --text-column and --label-column."
