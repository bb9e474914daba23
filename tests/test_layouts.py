"""Layouts that other projects publish, and damaged tables: the right rows, or an error that names the flag."""

import gzip
import json
import random
import re
import tracemalloc

import openpyxl
import pandas
import pytest
from test_reading import BODY, CLEAN, INPUTS, TABBED, TEXTS, lines, pairs, save, save_workbook, texts  # noqa: F401

from textcls_kit.data.columns import Columns
from textcls_kit.data.labels import rows_of_each
from textcls_kit.data.reading import read_labelled
from textcls_kit.data.splits import read_for_evaluation, read_splits
from textcls_kit.errors import UserError

# ruff: noqa: F811
SEVERAL = {"multi_label": True}
TOPICS = {"体育": 4, "财经": 4, "科技": 4}
FOUR = dict.fromkeys(["财经", "家居", "科技", "教育"], 4)


def split(path, **columns):
    return read_splits(str(path), Columns(**columns), 0)


def counts(path, **columns):
    """The rows of each class, in training and validation together."""
    splits = split(path, **columns)
    return rows_of_each(splits.train.labels + splits.val.labels, splits.multi_label)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("two-stray-quotes.csv", FOUR),
        ("backslash-quotes.csv", FOUR),
        ("comma-then-empty.csv", FOUR),
        ("bracket-label.csv", FOUR | {"家居": 3, "[": 1}),
        ("float-labels", dict.fromkeys("0123", 4)),
        ("file-per-class", {"neg": 3, "pos": 9}),
        ("old-excel.xls", TOPICS),
        ("label-studio.json", TOPICS),
        ("fasttext-comma.txt", TOPICS),
    ],
)
def test_files_that_need_no_flag(name, expected):
    assert counts(INPUTS / name) == expected


def test_the_texts_of_those_files():
    assert pairs(INPUTS / "two-stray-quotes.csv")[2:10:7] == [
        ('"人民币汇率午后小幅走高', "财经"),
        ('新款平板屏幕只有8"', "科技"),
    ]
    assert pairs(INPUTS / "backslash-quotes.csv")[0] == (TEXTS[0] + '，网友称"没想到"', "财经")
    assert pairs(INPUTS / "comma-then-empty.csv")[0] == (TEXTS[0] + ",引发热议", "财经")
    assert texts(INPUTS / "comma-then-empty.csv")[0] == TEXTS[0] + ",引发热议"
    assert pairs(INPUTS / "fasttext-comma.txt")[0] == ("主队 加时赛 险胜 对手", "体育")
    assert pairs(INPUTS / "old-excel.xls") == pairs(INPUTS / "label-studio.json")
    assert texts(INPUTS / "list-of-texts.json") == TEXTS[:3]
    big5 = (INPUTS / "windows-big5.csv").read_text("cp950").splitlines()[1:]
    assert pairs(INPUTS / "windows-big5.csv") == [tuple(line.split(",")) for line in big5]


@pytest.mark.parametrize(
    ("name", "before", "flag", "after", "rows", "classes"),
    [
        ("long-labels.tsv", {}, "--text-column", {"text": ["1"]}, 60, 5),
        ("long-header.csv", {}, "--label-column", {"label": "3"}, 12, 2),
        ("toutiao.txt", {}, '--separator "_!_"', {"separator": "_!_", "text": ["4"], "label": "3"}, 12, 3),
        ("gbk-stray-byte.csv", {}, "--encoding", {"encoding": "gbk"}, 12, 3),
        ("multi-hot-list.csv", {}, "--multi-label", SEVERAL, 12, 3),
        ("one-hot-columns.csv", {}, "--multi-label", SEVERAL, 12, 3),
        ("slash-labels.csv", SEVERAL, '--label-separator "/"', {"label_separator": "/"}, 14, 3),
        ("paddle-hierarchy.txt", SEVERAL, '--label-separator ","', {"label_separator": ","}, 12, 10),
        ("bar-comma-bar.csv", SEVERAL, "--separator", {"separator": "|,|", "label_separator": ","}, 12, 17),
    ],
)
def test_a_doubtful_file_names_the_flag_that_settles_it(name, before, flag, after, rows, classes):
    with pytest.raises(UserError, match=flag):
        split(INPUTS / name, **before)
    splits = split(INPUTS / name, **before | after)
    assert (len(splits.train) + len(splits.val), len(splits.labels)) == (rows, classes)


def test_labels_marked_by_0_and_1(save):
    assert counts(INPUTS / "one-hot-columns.csv", **SEVERAL) == {"物流": 5, "客服": 4, "价格": 5}
    assert counts(INPUTS / "multi-hot-list.csv", **SEVERAL) == {"0": 5, "1": 4, "2": 5}
    for marks in (
        [[1, 0, 1], [0, 0, 0]],
        [[1.0, 0.0, 1.0], [0.0, 0.0, 0.0]],
        ["[1 0 1]", "[0 0 0]"],
        ["1,0,1", "0,0,0"],
    ):
        path = save("a.json", json.dumps([{"text": text, "labels": marks[n]} for n, text in enumerate(TEXTS[:2])]))
        assert pairs(path, **SEVERAL) == [(TEXTS[0], "0|2"), (TEXTS[1], "[]")]
    with pytest.raises(UserError, match="one length"):
        pairs(save("b.csv", 'text,labels\n央行降准,"[1, 0, 0]"\n布艺沙发,"[0, 1]"\n'), **SEVERAL)


@pytest.mark.parametrize("mark", ["/", ",", "#", "##", "、", ";", " ", "&"])
@pytest.mark.parametrize("multi_label", [None, True])
def test_joined_labels_never_become_a_class_unasked(mark, multi_label, save):
    cells = ["甲", "乙", f"甲{mark}乙", "丙"]
    path = save("a.tsv", "".join(f"{text}\t{cells[n % 4]}\n" for n, text in enumerate(TEXTS)))
    with pytest.raises(UserError, match=f'--label-separator "{mark}"'):
        split(path, multi_label=multi_label)
    assert counts(path, **SEVERAL, label_separator=mark) == {"甲": 8, "乙": 8, "丙": 4}
    assert cells[2] in counts(path, **SEVERAL, label_separator="|")
    with pytest.raises(UserError, match="--label-separator"):
        read_for_evaluation(str(path), Columns(**SEVERAL), ["甲", "乙", "丙"])


@pytest.mark.parametrize(
    "header", ["sentence1,sentence2", "text_a,text_b", "premise,hypothesis", "句子1,句子2", "question,text2", "甲,乙"]
)
def test_pairs_are_refused(header, save):
    path = save("a.csv", f"{header},label\n" + lines("{text},问{text},{label}"))
    for read in pairs, texts:
        with pytest.raises(UserError, match="does not classify pairs"):
            read(path)
    assert pairs(path, text=["1"]) == CLEAN


@pytest.mark.parametrize("header", ["query,title", "question,answer"])
def test_a_question_and_its_answer_are_a_pair_only_where_their_match_is_scored(header, save):
    with pytest.raises(UserError, match="does not classify pairs"):
        pairs(save("a.csv", f"{header},label\n" + lines("{text},答{text},0\n{text},问{text},1")))
    assert len(pairs(save("b.csv", f"{header},label\n" + lines("{text},答{text},{label}")))) == 16


def test_labels_that_all_hold_a_mark_or_are_tuples(save):
    with pytest.raises(UserError, match="--label-separator"):
        split(save("a.csv", "text,label\n" + lines("{text},{label} 新闻")), **SEVERAL)
    path = save("b.tsv", lines("{text}\t('{label}', '新闻')") + "央行降准\t('新闻',)\n")
    assert counts(path, **SEVERAL) == FOUR | {"新闻": 17}


@pytest.mark.parametrize("name", ["context", "alt_text", "subtitle"])
def test_a_column_does_not_win_by_the_end_of_its_name(name, save):
    assert pairs(save("a.csv", f"{name},原话,label\n" + lines("网页,{text},{label}"))) == CLEAN


def test_two_separators_that_both_fit_need_the_flag(save):
    path = save("a.txt", lines("{text},好;{label}"))
    with pytest.raises(UserError, match="--separator"):
        pairs(path)
    assert pairs(path, separator=";") == [(f"{text},好", label) for text, label in CLEAN]
    assert pairs(save("b.txt", lines("{label} {text}") + "财经 央行 降准\n"), separator=" ") == [
        *CLEAN,
        ("央行 降准", "财经"),
    ]


def test_extra_cells_after_the_label_do_not_move_it(save):
    path = save("a.csv", "text,label,note\n" + lines("{text},{label},好") + "央行降准,财经,先看看,再说\n")
    assert pairs(path) == [*CLEAN, ("央行降准", "财经")]


def test_a_stray_quote_or_a_second_header_makes_no_class(save):
    content = "text,label\n" + BODY.replace(",家居", ',家居"', 1).replace("考研", 'Label,"Text\n考研')
    assert pairs(save("a.csv", content)) == CLEAN


def test_a_quoted_text_of_several_lines_stays_whole(save):
    text = "第一行,有逗号\n第二行,也有\n第三行"
    assert pairs(save("a.csv", f'text,label\n"{text}",财经\n{BODY}')) == [(text, "财经"), *CLEAN]


def test_one_record_is_not_taken_for_its_replies(save):
    for key in "replies", "items":
        record = {"text": "央行降准", "label": "财经", key: [{"text": "好消息", "label": "家居"}, {"text": "顶"}]}
        assert pairs(save("a.jsonl", json.dumps(record))) == pairs(save("a.json", json.dumps(record, indent=1)))
        assert pairs(save("a.jsonl", json.dumps(record))) == [("央行降准", "财经")]


def test_what_pandas_writes(tmp_path):
    frame = pandas.DataFrame(CLEAN, columns=["text", "label"])
    for orient in "records", "columns", "index", "split", "table", "values":
        frame.to_json(tmp_path / "a.json", orient=orient)
        assert pairs(tmp_path / "a.json") == CLEAN, orient
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv.gz")
    frame.to_json(tmp_path / "a.jsonl.gz", orient="records", lines=True)
    for name in "a.parquet", "a.csv.gz", "a.jsonl.gz":
        assert pairs(tmp_path / name) == CLEAN
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
        with pytest.raises(UserError, match=f"{name}: cannot be read"):
            pairs(tmp_path / name)


def test_a_bad_byte_costs_one_character(capsys):
    assert pairs(INPUTS / "gbk-stray-byte.csv", encoding="gb18030")[5] == ("新款耳机支持离线翻译\ufffd", "科技")
    assert "bad byte, read as \ufffd (line 7)" in capsys.readouterr().err


@pytest.mark.parametrize("copies", [1, 1000])
def test_gbk_followed_by_utf_8_is_refused(copies, save):
    path = save("a.csv", (BODY * copies).encode("gbk") + "央行降准,财经\n".encode())  # that line is valid GBK too
    with pytest.raises(UserError, match=f"line {16 * copies + 1:,} is UTF-8"):
        pairs(path)


def test_a_workbooks_escapes_and_far_cells(tmp_path, capsys):
    assert pairs(save_workbook(tmp_path / "a.xlsx", data=[("text", "label"), ("两_x000D_\n行", "甲")])) == [
        ("两\r\n行", "甲")
    ]
    workbook = openpyxl.Workbook()
    for row in [("text", "label"), *CLEAN * 20]:
        workbook.active.append(row)
    workbook.active["XFD3"] = "随手一按"
    workbook.save(tmp_path / "b.xlsx")
    tracemalloc.start()
    assert pairs(tmp_path / "b.xlsx") == CLEAN * 20
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000 and "1 cell(s) beyond column ZZ" in capsys.readouterr().err


def test_an_unrelated_class_txt_renames_nothing(save, capsys):
    save("class.txt", "\n".join(f"类{n}" for n in range(6)))
    ratings = "".join(f"{text},{n % 5 + 1}\n" for n, text in enumerate(TEXTS))
    for header in "", "text,label\n", "text,rating\n":
        assert set(counts(save("a.csv", header + ratings))) == set("12345")
        assert "ignored" in capsys.readouterr().err
    assert read_labelled(save("b.csv", "央行降准,1\n布艺沙发,2\n"), Columns(), known=["类1", "类5"]).labels == [
        "类1",
        "类2",
    ]


def sizes(path):
    splits = split(path)
    return len(splits.train), len(splits.val), len(splits.test or ())


def test_folders(save, tmp_path, capsys):
    assert sizes(INPUTS / "eval-split") == (6, 3, 3)
    assert sum(sizes(INPUTS / "shards")[:2]) == 12 and sizes(INPUTS / "shards")[2] == 4
    assert len(texts(INPUTS / "shards/train")) == 12
    for n, (text, label) in enumerate(CLEAN):
        save(f"corpus/{'train' if n % 4 else 'test'}_corpus/{label}/{n}.txt", text)
        save(f"classes/{label}/{n}.csv", "text,label\n" + BODY)
    assert split(tmp_path / "corpus").labels == sorted(FOUR) and sizes(tmp_path / "corpus") == (8, 4, 4)
    with pytest.raises(UserError, match="is a table"):
        split(tmp_path / "classes")
    for name in "train-00000-of-00002", "train-00001-of-00002", "val", "extra":
        save(f"published/{name}.tsv.gz", gzip.compress(TABBED.encode()))
    assert sizes(tmp_path / "published") == (32, 16, 0)
    assert "ignored: extra.tsv.gz" in capsys.readouterr().err


@pytest.mark.parametrize("names", ["train.csv train2.csv", "train.csv train_extra.txt", "may.txt june.txt"])
def test_a_second_table_is_not_passed_over(names, save, tmp_path):
    for name in names.split():
        save(f"data/{name}", BODY)
        save(f"both/train/{name}", BODY)
    with pytest.raises(UserError, match="several.*subfolder called train"):
        split(tmp_path / "data")
    assert sum(sizes(tmp_path / "both")) == 32


def test_what_was_understood_is_shown(capsys):
    pairs(INPUTS / "records.jsonl")
    assert capsys.readouterr().err.splitlines() == [
        f"{INPUTS / 'records.jsonl'}: texts from sentence, labels from label; other columns: id",
        f"  text: {TEXTS[0]}  label: 财经",
        f"  text: {TEXTS[1]}  label: 财经",
    ]


@pytest.mark.parametrize("seed", range(300))
def test_damage_keeps_the_row_count_or_is_reported(seed, save, capsys):
    rng = random.Random(seed)
    separator, quote = rng.choice(",;\t|"), rng.choice(["", "", '"'])
    order = rng.choice([[1, 2], [2, 1], [0, 1, 2], [0, 2, 1], [0, 1, 2, 3]])
    rows = [("id", "text", "label", "note"), *((str(n), text, label, "") for n, (text, label) in enumerate(CLEAN))]
    header, *table = [separator.join(quote + row[i] + quote for i in order) for row in rows]
    for _ in range(rng.randint(1, 4)):
        row, harm = rng.randrange(len(table)), rng.choice(['"', '"', separator, header])
        edges = [
            0,
            len(table[row]),
            *(m.start() + side for m in re.finditer(re.escape(separator), table[row]) for side in (0, 1)),
        ]
        at = rng.choice([*edges, rng.randrange(len(table[row]))])
        table[row] = table[row][:at] + harm + table[row][at:] if harm != header else table[row] + "\n" + header
    path = save("a.csv", "\n".join([header, *table]) + "\n")
    for read in pairs, texts:
        try:
            found = read(path)
        except UserError:
            continue
        reported = re.search(r"(skipped|check) .*\(line \d+", capsys.readouterr().err)
        assert reported or len(found) == (16 if read is pairs else len(path.read_bytes().splitlines()) - 1)
