"""The reader, against files that the standard library and openpyxl write and whose rows are known."""

import csv
import io
import json
import random
import subprocess
import sys
import tracemalloc
from pathlib import Path

import openpyxl
import pytest

from textcls_kit.data.columns import Columns
from textcls_kit.data.reading import read_labelled, read_unlabelled
from textcls_kit.errors import UserError

INPUTS = Path(__file__).parent / "inputs"
CLEAN = [tuple(line.split(",")) for line in (INPUTS / "clean.csv").read_text("utf-8").splitlines()[1:]]
TEXTS = [text for text, _ in CLEAN]
BODY = "".join(f"{text},{label}\n" for text, label in CLEAN)
TABBED = BODY.replace(",", "\t")


def pairs(path, **columns):
    rows = read_labelled(path, Columns(**columns))
    return list(zip(rows.texts, rows.labels, strict=True))


def texts(source, **columns):
    names, stream = read_unlabelled(str(source), Columns(**columns))
    rows = list(stream)
    assert all(len(cells) == len(names) for _, cells in rows)
    return [text for text, _ in rows]


def lines(template):
    return "".join(template.format(text=text, label=label, n=n) + "\n" for n, (text, label) in enumerate(CLEAN))


def save_workbook(path, **sheets):
    workbook = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.fixture
def save(tmp_path):
    def save(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.mark.parametrize(
    "name",
    """clean.csv excel-gbk.csv excel-bom.csv excel-unicode.txt workbook.xlsx semicolons.csv title-rows.csv
    chinese-header.csv index-column.csv spaces-and-blanks.csv label-first.txt fasttext.txt records.jsonl""".split(),  # noqa: SIM905
)
def test_awkward_files_give_the_clean_rows(name):
    assert pairs(INPUTS / name) == CLEAN
    assert [text for text in texts(INPUTS / name) if text] == TEXTS


def test_bare_quotes_and_inner_tabs_stay_in_their_texts(save):
    assert pairs(INPUTS / "quotes-and-tabs.txt") == [
        ('"以房养老是否划算', "财经"),
        ("榻榻米\t到底实用吗", "家居"),
        *CLEAN,
    ]
    two_quotes = save("a.txt", f'"以房养老\t财经\n{TABBED}屏幕只有6"\t科技\n')
    assert pairs(two_quotes) == [('"以房养老', "财经"), *CLEAN, ('屏幕只有6"', "科技")]


def test_unusable_rows_are_counted_and_located(capsys):
    rows = read_labelled(INPUTS / "odd-texts.csv", Columns())
    assert rows.texts == ["12306", "NA", "😀！？", *TEXTS]
    assert rows.partly_labelled == INPUTS / "odd-texts.csv"
    assert "1 row, no text (line 5); 1 row, no label (line 6)" in capsys.readouterr().err
    assert texts(INPUTS / "odd-texts.csv") == ["12306", "NA", "😀！？", "", "没有标签的一行", *TEXTS]
    assert pairs(INPUTS / "missing-tab.txt") == CLEAN[:6] + CLEAN[7:]
    assert "no label (line 7)" in capsys.readouterr().err


def test_labels_come_back_as_typed(save, tmp_path):
    assert {label for _, label in pairs(INPUTS / "signed-labels.csv")} == {"-1", "0", "1", "10"}
    expected = [("今天很好", "1"), ("今天不好", "1"), ("12306", "01")]
    rows = [("text", "label"), ("今天很好", 1), ("今天不好", 1.0), (12306, "01")]
    assert pairs(save_workbook(tmp_path / "a.xlsx", data=rows)) == expected
    assert pairs(save("a.json", json.dumps(rows))) == expected


def test_unclear_columns_are_settled_by_name_or_number():
    path = INPUTS / "unclear-columns.csv"
    with pytest.raises(UserError, match="甲.*乙.*丙.*丁.*--text-column and --label-column"):
        pairs(path)
    assert pairs(path, text=["甲"], label="丙") == pairs(path, text=["1"], label="3") == CLEAN
    assert pairs(path, text=["甲", "乙"], label="丙") == [(f"{text} {text[::-1]}", label) for text, label in CLEAN]
    with pytest.raises(UserError, match="--text-column 戊 is not a column"):
        pairs(path, text=["戊"])


FORMS = {
    "unknown header.csv": "客户原话,处理部门\n" + BODY,
    "pandas numbers.csv": ",0,1\n" + lines("{n},{text},{label}"),
    "no header with ids.csv": lines("{n},https://example.com/a/long/address/{n},{label},{text}"),
    "metadata.csv": "导出时间,2024-05-01\n导出人,小王\n\ntext,label\n" + BODY,
    "title without header.txt": "新闻标注汇总\t五月\n\n" + TABBED,
    "stated separator.csv": "sep=;\n" + BODY.replace(",", ";"),
    "fenced.csv": f"```csv\ntext,label\n{BODY}```\n",
    "joined files.csv": "text,label\n" + BODY.replace("新款", "\ufefftext,label\n新款"),
    "trailing separators.csv": "text,label,\n" + lines("{text},{label},") + ",,\n,,\n",
    "total.csv": f"text,label\n{BODY}合计,12\n",
    "totals between.csv": "id,label,text\n" + lines("{n},{label},{text}\n小计：,,1 条") + "Total,,\n",
    "doubled line ends.csv": BODY.replace("\n", "\r\r\n"),
    "commas.txt": BODY,
    "name beside number.csv": "label,label_des,sentence\n" + lines("{n},{label},{text}"),
    "label last fasttext.txt": lines("{text}\t__label__{label}"),
    "label lists.jsonl": lines('{{"text": "{text}", "label": ["{label}"]}}'),
    "remarks in names.csv": "文本（必填）,标签（必填）\n" + BODY,
    "markdown.txt": "| text | label |\n|---|:--:|\n" + lines("| {text} | {label} |"),
    "mostly unlabelled.txt": TABBED + lines("{text}") * 3,
    "nested.jsonl": lines('{{"data": {{"text": "{text}"}}, "label": "{label}"}}'),
    "pandas.json": json.dumps({"text": dict(enumerate(TEXTS)), "label": dict(enumerate(row[1] for row in CLEAN))}),
    "lines.json": lines('{{"text": "{text}", "label": "{label}"}}'),
    "wrapped.json": json.dumps({"data": [{"text": text, "label": label} for text, label in CLEAN]}, indent=2),
}


@pytest.mark.parametrize("name", FORMS)
def test_other_forms_give_the_clean_rows(name, save):
    assert pairs(save(name, FORMS[name])) == CLEAN


def test_title_and_body_are_joined(save):
    path = save("a.csv", "标题,类别,正文\n" + lines("第{n}篇,{label},{text}"))
    assert pairs(path) == [(f"第{n}篇 {text}", label) for n, (text, label) in enumerate(CLEAN)]


def test_a_label_that_is_also_a_column_name_makes_no_header(save):
    rows = [("这场球踢得好", "评论"), ("主队三比一获胜", "新闻"), ("裁判不行", "评论"), ("客队宣布换帅", "新闻")]
    assert pairs(save("a.txt", "".join(f"{text}\t{label}\n" for text, label in rows))) == rows


@pytest.mark.parametrize("listing", ["财经\n家居\n", "1\t家居\r\n0\t财经\r\n", "财经 0\n家居 1"])
def test_class_txt_names_the_numbers(listing, save):
    save("class.txt", listing)
    assert pairs(save("a.txt", "央行降准\t0\n布艺沙发\t1\n")) == [("央行降准", "财经"), ("布艺沙发", "家居")]
    with pytest.raises(UserError, match="class.txt has no name for the label 2"):
        pairs(save("b.txt", "央行降准\t1\n布艺沙发\t2\n"))


def test_sheets(tmp_path):
    table = [("文本", "标签"), *CLEAN]
    assert pairs(save_workbook(tmp_path / "a.xlsx", 说明=[("五月导出",)], 数据=table)) == CLEAN
    path = save_workbook(tmp_path / "b.xlsx", 五月=table[:5], 六月=table)
    with pytest.raises(UserError, match="--sheet: 五月, 六月"):
        pairs(path)
    assert pairs(path, sheet="六月") == pairs(path, sheet="2") == CLEAN


def test_a_label_merged_over_rows_belongs_to_each(tmp_path):
    workbook, rows = openpyxl.Workbook(), sorted(CLEAN, key=lambda row: row[1])
    for row in [("五月的标注",), ("文本", "类别"), *rows, ("没有标签的一行",)]:
        workbook.active.append(row)
    workbook.active.merge_cells("A1:B1")
    for name in {label for _, label in rows}:
        numbers = [number for number, (_, label) in enumerate(rows, 3) if label == name]
        workbook.active.merge_cells(f"B{numbers[0]}:B{numbers[-1]}")
    workbook.save(tmp_path / "a.xlsx")
    assert pairs(tmp_path / "a.xlsx") == rows


def test_a_text_that_reads_like_a_total_stays_if_its_label_is_a_class(save):
    assert pairs(save("a.csv", "text,label\n应付金额,1\n日期,0\n合计,1\n合计,3\n")) == [
        ("应付金额", "1"),
        ("日期", "0"),
        ("合计", "1"),
    ]


def test_a_folder_per_class(save, tmp_path, capsys):
    save("家居/a.txt", "布艺沙发\r\n怎样挑选\r\n", "utf-16")
    save("财经/2024/a.txt", TEXTS[0], "gb18030")
    save("财经/b.txt", "准时，好吃～")
    save("财经/c.jpg", b"\xff\xd8\xff\xe0\x00\x10JFIF\xff")
    for junk in ("财经/.DS_Store", "财经/Thumbs.db", "__MACOSX/a.txt", ".git/HEAD"):
        save(junk, "junk")
    assert pairs(tmp_path) == [("布艺沙发\n怎样挑选", "家居"), (TEXTS[0], "财经"), ("准时，好吃～", "财经")]
    assert "财经/c.jpg" in capsys.readouterr().err
    assert texts(tmp_path / "财经") == [TEXTS[0], "准时，好吃～", ""]


def test_big5(save):
    rows = [("央行下調存款準備金率", "財經"), ("小戶型客廳怎樣挑選布藝沙發", "家居"), ("考研初試成績下月公佈", "教育")]
    assert pairs(save("a.csv", "內容,類別\n" + "".join(f"{a},{b}\n" for a, b in rows), "big5")) == rows


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
def test_long_files_and_long_texts(encoding, save):
    limit = csv.field_size_limit()
    long = "上市公司发布年度报告" * 30_000
    path = save("a.csv", f'text,label\n"{long}",财经\n{BODY * 100}', encoding)
    assert pairs(path) == [(long, "财经"), *CLEAN * 100]
    assert csv.field_size_limit() == limit


def test_a_json_array_on_one_line_may_exceed_the_row_limit(save):
    assert len(pairs(save("a.json", json.dumps([{"text": "a b " * 25_000, "label": "x"}] * 110)))) == 110


def test_a_broken_json_line_is_skipped_in_training_and_kept_in_place_in_prediction(save, capsys):
    path = save("a.jsonl", FORMS["lines.json"] + '{"text": "写到一半')
    assert pairs(path) == CLEAN
    assert "not valid JSON (line 17)" in capsys.readouterr().err
    assert texts(path) == [*TEXTS, ""]


REFUSED = {
    "empty.csv": ("", "is empty"),
    "header.csv": ("text,label\n", "no row with both"),
    "plain.txt": (lines("{text}"), "no column of labels"),
    "ids.csv": ("text,label\n" + lines("{text},{n}"), "texts or ids.*--label-column"),
    "two labels.csv": ("text,类别,情感\n" + lines("{text},{label},好"), "which column holds the label"),
    "no texts.csv": ("text,label\n" + BODY + ",财经\n" * 10, "too many rows.*10 rows, no text"),
    "classes.csv": ("text,label\n" + "".join(f"文字,{n}\n" for n in range(10_001)), "10,000 classes"),
    "long.csv": ("text,label\n" + "a" * 10_000_001 + ",x\n", "line 2 .*10,000,000 characters"),
    "cut.json": ('[{"text": "央行降准", "label": "财经"},\n{"text"', "not valid JSON.*line 2"),
    "old.xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\x00\xff\xff", "save it again as .xlsx"),
    "mixed.csv": ((BODY * 500).encode() + BODY.encode("gbk"), "part of it is not text.*--encoding"),
    "cut.xlsx": ((INPUTS / "workbook.xlsx").read_bytes()[:2000], "cannot be read as a workbook"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_errors_name_the_file_and_the_cause(name, save):
    content, cause = REFUSED[name]
    with pytest.raises(UserError, match=f"{name}: .*{cause}"):
        pairs(save(name, content))


@pytest.mark.parametrize(
    "plain",
    [
        ["你好,世界", "好的,谢谢", "再见,朋友"],
        ['"以房养老', "", "榻榻米\t实用吗", '他说"好"', ""],
        ["内容", "标题,内容", "今天天气不错", "明天下雨"],
        ["text, with a comma", "and, another"],
        ["text"],
        ["😀！？"],
        ["[转载]今日要闻", "{开心}"],
    ],
)
def test_plain_lines_stay_whole(plain, save, monkeypatch):
    content = "".join(f"{line}\n" for line in plain)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert texts(save("a.txt", content)) == texts("-") == plain


def test_prediction_passes_the_other_columns_through(save):
    names, rows = read_unlabelled(
        str(save("a.txt", "id,text,城市\n007, 央行降准 ,北京\n8,,上海\n\n9,沙发\n")), Columns()
    )
    assert names == ["id", "text", "城市"]
    assert list(rows) == [
        ("央行降准", ["007", " 央行降准 ", "北京"]),
        ("", ["8", "", "上海"]),
        ("", ["", "", ""]),
        ("沙发", ["9", "沙发", ""]),
    ]


@pytest.mark.parametrize("header", ["", "评论内容\n"])
def test_a_one_column_csv_keeps_its_commas(header, save):
    reviews = ["送餐很快味道也好,赞", "等了两个小时才到,差", "还行", "量大,便宜,好吃", "下次还会再来点的,好"]
    assert texts(save("a.csv", header + "\n".join(reviews))) == reviews


def test_prediction_streams_in_constant_memory(save):
    def peak(copies):
        path = save("a.txt", lines("{text}") * copies)
        tracemalloc.start()
        assert sum(1 for _ in read_unlabelled(str(path), Columns())[1]) == 16 * copies
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak(4000) < 1.2 * peak(1000)


def test_importing_changes_nothing_and_leaves_openpyxl_alone():
    code = "import csv, sys, textcls_kit.data.splits; print(csv.field_size_limit(), 'openpyxl' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", code], cwd=INPUTS.parents[1], capture_output=True, text=True)
    assert result.stdout == "131072 False\n"


@pytest.mark.parametrize("seed", range(200))
def test_any_table_in_any_form_reads_back(seed, save, tmp_path):
    rng = random.Random(seed)
    form = rng.choice([",", ",", ";", "\t", "jsonl", "json", "xlsx"])
    noise = ["", "", ",", ";", '"', '""', " ", "|", "😀", "𠮷", "\\", "\u2028", rng.choice("\t\n")]
    labels = rng.choice([["财经", "家居", "科技"], ["0", "1"], ["-1", "1", "10"], ["very good", "bad"]])
    rows = [
        (rng.choice(["", '"']) + rng.choice(TEXTS) + rng.choice(noise) + f"第{n}条", labels[n % len(labels)])
        for n in range(rng.randint(8, 40))
    ]
    header = [
        *rng.choice([("text", "label"), ("内容", "类别"), ("Review", "Sentiment"), ("评论内容", "情感标签")]),
        "id",
    ]
    order = rng.sample(range(3), 3) if rng.random() < 0.5 else rng.sample(range(2), 2)
    header, *table = [[row[i] for i in order] for row in [header, *([*row, str(n)] for n, row in enumerate(rows))]]
    if form in ("jsonl", "json"):
        records = [json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=seed % 2 == 0) for row in table]
        content = "\n".join(records) if form == "jsonl" else f"[{rng.choice([',', ',' + chr(10)]).join(records)}]"
    else:
        table.insert(rng.randrange(len(table)), [])
        table = rng.choice([[], [header], [["标注汇总"], [], header]]) + table
        out = io.StringIO()
        if form != "xlsx":
            quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
            csv.writer(out, delimiter=form, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"])).writerows(table)
        content = out.getvalue()
    if form == "xlsx":
        path = save_workbook(tmp_path / "a.xlsx", data=table)
    else:
        suffix = {",": "csv", ";": "csv", "\t": "tsv"}.get(form, form)
        path = save(f"a.{suffix}", content, rng.choice(["utf-8", "utf-8-sig", "gb18030", "utf-16"]))
    assert pairs(path) == rows
    assert [text for text in texts(path) if text] == [text for text, _ in rows]
