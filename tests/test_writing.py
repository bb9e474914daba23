"""The table writer, read back by the standard library, by openpyxl and by our own reader."""

import csv
import json
import random
import sys
from types import SimpleNamespace

import openpyxl
import pytest

from textcls_kit.data.columns import Columns
from textcls_kit.data.reading import read_unlabelled
from textcls_kit.data.writing import write_table
from textcls_kit.errors import UserError

SUFFIXES = [".csv", ".tsv", ".txt", ".jsonl", ".json", ".xlsx"]
HEADER = ["text", "label", "probability"]
ROWS = [["=1+1 也是理财", "-1", 0.5], ["", None, None]]


def untouchable():
    pytest.fail("a row was asked for")
    yield


def test_csv_opens_in_excel_without_formulas(tmp_path):
    formulas = ["=1+1", "+好评", "-1+2", "@某人", "\t=1", " =1", "'=1"]
    harmless = ["-1", "+3.5", "-1e-05", "-3.2%", "'好'", "1=1"]
    write_table(tmp_path / "a.csv", ["text"], [[cell] for cell in formulas + harmless])
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbftext\r\n")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["text"] for row in csv.DictReader(file)] == ["'" + cell for cell in formulas] + harmless


def test_xlsx_holds_text_and_numbers_but_no_formula(tmp_path, capsys):
    write_table(tmp_path / "a.xlsx", HEADER, [ROWS[0], ["坏\x00字符", "长" * 40_000, 1]])
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet[2]] == [("=1+1 也是理财", "s"), ("-1", "s"), (0.5, "n")]
    assert sheet["A3"].value == "坏字符"
    assert "1 cell(s) were cut" in capsys.readouterr().err


def test_json_keeps_types_and_repeated_columns(tmp_path):
    records = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    write_table(tmp_path / "a.jsonl", HEADER, ROWS)
    assert [json.loads(line) for line in (tmp_path / "a.jsonl").read_bytes().splitlines()] == records
    write_table(tmp_path / "a.json", ["a", "a"], [[1, 2]])
    assert json.loads((tmp_path / "a.json").read_bytes()) == [{"a": 1, "a_": 2}]


def test_standard_output_has_one_line_a_row(capsysbinary):
    write_table(None, HEADER, [*ROWS, ["两\r\n行\t字", "家居", 1.0]])
    assert capsysbinary.readouterr().out.decode() == "'=1+1 也是理财\t-1\t0.5\n\t\t\n两 行 字\t家居\t1.0\n"


def test_a_closed_pipe_is_left_to_the_caller(monkeypatch):
    def write(data):
        raise BrokenPipeError

    monkeypatch.setattr(sys, "stdout", SimpleNamespace(flush=lambda: None, buffer=SimpleNamespace(write=write)))
    with pytest.raises(BrokenPipeError):
        write_table(None, HEADER, ROWS)


@pytest.mark.parametrize("name", ["a.pdf", "a", "missing/a.csv", "folder.csv"])
def test_a_bad_path_is_refused_before_any_row(name, tmp_path):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(UserError, match="cannot"):
        write_table(tmp_path / name, HEADER, untouchable())


def test_without_openpyxl_the_error_names_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(UserError, match=r'pip install "\.\[all\]"'):
        write_table(tmp_path / "a.xlsx", HEADER, untouchable())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_interruption_leaves_the_old_file(suffix, tmp_path):
    def rows():
        yield from ROWS
        raise KeyboardInterrupt

    path = tmp_path / f"a{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(path, HEADER, rows())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("seed", range(10))
def test_our_reader_gets_back_every_cell(suffix, seed, tmp_path):
    rng = random.Random(seed)
    pieces = ["=", "+", "-", "@", "'", "'", '"', ",", ";", "1", "好", "😀", "财 经", "\t" if seed % 2 else "\n"]
    rows = [[str(n), *("".join(rng.choices(pieces, k=rng.randrange(5))) for _ in range(2))] for n in range(60)]
    if suffix == ".xlsx":  # a cell of white space alone is an empty one there
        rows = [[cell if cell.strip() else "" for cell in row] for row in rows]
    write_table(tmp_path / f"a{suffix}", ["id", "text", "label"], rows)
    names, stream = read_unlabelled(str(tmp_path / f"a{suffix}"), Columns())
    assert names == ["id", "text", "label"]
    assert [cells for _, cells in stream] == rows
