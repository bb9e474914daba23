"""The verb audit."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path

from textcls_kit.console import note
from textcls_kit.data.options import ColumnOptions
from textcls_kit.data.writing import check_output
from textcls_kit.errors import require
from textcls_kit.model.hardware import HardwareOptions
from textcls_kit.settings import Count, Whole
from textcls_kit.training import auditing
from textcls_kit.training.options import RunOptions


@dataclass(kw_only=True)
class AuditOptions(ColumnOptions, HardwareOptions):
    data: str  # a labelled file, a folder per class, or a split folder (its training rows)
    output: str  # the file for the doubtful rows: .csv, .tsv, .jsonl, .json or .xlsx
    folds: Count = 5  # parts of the data; each is scored by a model that trains on the others
    overwrite: bool = False  # replace the file at --output if there is one
    multi_label: bool | None = None  # a text may have several labels
    seed: Whole = 0  # the same seed gives the same result
    epochs: Count | None = None  # of each fold's training (default: 3 to 10; for BERT, as in training)
    pretrained: str | None = None  # for bert_finetune.py: a name on the Hugging Face hub, or a local folder


def audit(options: AuditOptions, config: type[RunOptions]) -> None:
    """Find the rows whose label is likely to be wrong, by cross-validation with this script's approach."""
    check_output(Path(options.output), options.overwrite, options.data)
    settings = {name: value for name, value in asdict(options).items() if value is not None}
    output, folds, overwrite = (settings.pop(name) for name in ("output", "folds", "overwrite"))
    require(settings.keys() <= {field.name for field in fields(config)}, "--pretrained is for bert_finetune.py")
    result = auditing.audit(config(**settings), folds)
    result.write(output, overwrite)
    print(result)
    note(f"wrote them to {output}. Its column 'row' counts the input's rows from 1, without the header.")
