"""The flags that say how to read a table."""

from dataclasses import dataclass

from textcls_kit.data.columns import Columns
from textcls_kit.errors import UserError, require
from textcls_kit.settings import Flags

SPELT_OUT = {"\\t": "\t", "tab": "\t", "space": " "}  # hard to type in some shells


@dataclass(kw_only=True)
class ColumnOptions(Flags):
    text_column: list[str] | None = None  # name or number of the text column; several are joined
    label_column: str | None = None  # name or number of the label column
    sheet: str | None = None  # name or number of the sheet in a workbook
    separator: str | None = None  # what stands between the columns, such as ";", "_!_", tab or space
    label_separator: str | None = None  # what stands between several labels of one text, beside |
    encoding: str | None = None  # such as gb18030 or cp950; a bad byte then costs one character, not the file

    @property
    def columns(self) -> Columns:
        separator, label_separator = (
            mark and SPELT_OUT.get(mark, mark) for mark in (self.separator, self.label_separator)
        )
        require(separator != "" and not set(separator or "") & set('"\r\n'), f"--separator cannot be {separator!r}")
        try:
            "a".encode(self.encoding or "utf-8", "replace")
        except LookupError, ValueError:
            raise UserError(f"--encoding {self.encoding} is not known. Try utf-8, gb18030, cp950 or utf-16.") from None
        return Columns(
            self.text_column or (), self.label_column, self.sheet, None, separator, label_separator, self.encoding
        )
