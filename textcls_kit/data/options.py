"""The flags that say how to read a table."""

from dataclasses import dataclass

from textcls_kit.data.columns import Columns
from textcls_kit.settings import Settings


@dataclass(kw_only=True)
class ColumnOptions(Settings):
    text_column: list[str] | None = None  # name or number of the text column; several are joined
    label_column: str | None = None  # name or number of the label column
    sheet: str | None = None  # name or number of the sheet in an .xlsx file

    @property
    def columns(self) -> Columns:
        return Columns(self.text_column or (), self.label_column, self.sheet)
