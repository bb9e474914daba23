"""From the first rows of a table: where its header is, and how many columns it has."""

from collections import Counter
from statistics import median

from textcls_kit.data.cells import Grid, column_values, filled_width, repeats, trim
from textcls_kit.data.columns import NOT_PROSE, Columns
from textcls_kit.data.names import KNOWN, NAME_LIKE, key

TOP_ROWS = 20  # a header is looked for this far down


def usual_width(rows: Grid) -> tuple[int, float]:
    """The commonest number of cells in a row, and the share of rows that have it."""
    widths = Counter(len(cells) for cells in rows if filled_width(cells)) or Counter([1])
    width = max(sorted(widths), key=widths.__getitem__)
    return width, widths[width] / widths.total()


def width_without_header(rows: Grid, separator: str, is_table: bool) -> int:
    width, share = usual_width(rows)
    if separator == " ":  # most texts hold some, so only the shortest rows show the columns
        return min((len(cells) for cells in rows if len(cells) > 1), default=1)
    if is_table and width == 1 and share < 0.9:  # most lines still wait for their label
        return usual_width([cells for cells in rows if len(cells) > 1])[0]
    return width if is_table or separator == "\t" or share >= 0.9 else 1  # uneven commas are punctuation


def count_names(cells: list[str], columns: Columns) -> int:
    """How many of these cells are column names. One that the user gave counts double, as it settles the matter."""
    remembered = [
        name for name in (*columns.usual_text, columns.usual_label) if name and not KNOWN.fullmatch(key(name))
    ]
    given = {key(name) for name in (*columns.text, columns.label, *remembered) if name and not name.isdecimal()}
    return sum(2 if name in given else bool(KNOWN.fullmatch(name)) for name in map(key, cells))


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


def _recurs(cells: list[str], below: Grid) -> bool:
    """Whether a cell comes again in its column, as labels do and titles and column names do not."""
    others = [row for row in below if row != cells]  # files that were joined repeat their header
    return any(trim(cell) in column_values(others, column) for column, cell in enumerate(cells) if cell)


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
    if any(map(str.isdecimal, heads)) or _recurs(cells, below):
        return False
    pairs = [(head, values) for column, head in enumerate(heads) if head and (values := column_values(below, column))]
    above_numbers = any(
        len(values) > 1 and all(map(NOT_PROSE.fullmatch, values)) and not NOT_PROSE.fullmatch(head)
        for head, values in pairs
    )
    above_labels = any(repeats(values) for _, values in pairs)
    if any(len(head.encode(errors="replace")) > 30 for head in heads):  # as long as a text, so it needs more proof
        return len(pairs) > 1 and (above_numbers or (named and above_labels))
    above_texts = any(2 * len(head) <= median(map(len, values)) for head, values in pairs)
    half_named = any(NAME_LIKE.fullmatch(key(head)) for head in heads)
    return named or (len(pairs) > 1 and (above_numbers or (above_labels and (above_texts or half_named))))
