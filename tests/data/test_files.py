import bz2
import csv
import gzip
import json
import lzma
import zipfile
from contextlib import suppress

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from olora_ray.data.readers import files
from olora_ray.data.readers.files import read_table
from olora_ray.data.readers.sheets import Header
from olora_ray.data.readers.table import MAX_ROW_CHARACTERS, find_column
from olora_ray.utils.errors import InputError

AWKWARD = ["NA", "None", "True", "01", "1.0", "1e3", "null", "nan", "2020-01-02", "=1+1"]
CLEAN = [{"text": "fine, thanks", "label": "01"}, {"text": 'say "é"', "label": "NA"}]


def save(path, rows):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".xlsx":
        (book := Workbook()).active.append(["Notes"])
        sheet = book.create_sheet("rows")
        for line in [["A title"], [], list(rows[0]), *(list(row.values()) for row in rows)]:
            sheet.append(line)
        book.save(path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows, indent=1))
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0], delimiter="\t" if path.suffix == ".tsv" else ",")
            writer.writeheader()
            writer.writerows(rows)
    return path


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, Header(["text", "label"]))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl", ".parquet"])
def test_fields_stay_as_typed(tmp_path, suffix):
    rows = [{label: label for label in AWKWARD}] * 3
    assert read_table(save(tmp_path / f"rows [1]{suffix}", rows)) == rows


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl"])
@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.text('a1 ,;\t\n\r"\\é\u2028', max_size=8), min_size=1, max_size=4))
def test_any_text_survives_a_file(tmp_path_factory, suffix, texts):
    rows = [{"text": text, "label": "x"} for text in texts]
    path = save(tmp_path_factory.mktemp("rows") / f"rows{suffix}", rows)
    assert read_table(path, Header(quotes="paired")) == rows
    with suppress(InputError):  # Left to itself, the reader may refuse but never misread.
        assert read_table(path) == rows


def test_numbers_stay_text_far_down_a_file(tmp_path):
    rows = [{"text": "t", "label": "01"}] * 10_050
    assert read_table(save(tmp_path / "rows.csv", rows)) == rows


def test_json_numbers_keep_their_spelling(tmp_path):
    content = '{"a": 1}\n{"a": 1.0}\n{"a": 1.50, "b": [1, "x", null]}\n{"a": true, "b": null}'
    assert read(tmp_path, "rows.json", content) == [
        {"a": "1", "b": ""},
        {"a": "1.0", "b": ""},
        {"a": "1.50", "b": '[1, "x", null]'},
        {"a": "true", "b": ""},
    ]


def test_class_labels_are_read_by_name(tmp_path):
    features = {"n": datasets.Value("int64"), "label": datasets.ClassLabel(names=["no", "yes"])}
    rows = {"n": [5, None, 7], "label": [1, 0, -1]}
    datasets.Dataset.from_dict(rows, datasets.Features(features)).to_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet") == [
        {"n": "5", "label": "yes"},
        {"n": "", "label": "no"},
        {"n": "7", "label": ""},
    ]


@pytest.mark.parametrize(
    "content",
    [
        '\ufeff"text",label\r\n"fine, thanks",01\r\n"say ""é""",NA\r\n',
        'text,label\r"fine, thanks",01\r"say ""é""",NA\r',
        'text;label\nfine, thanks;01\nsay "é";NA',
        'text\tlabel\nfine, thanks\t01\nsay "é"\tNA',
        '\n,\ntext,label\n\n"fine, thanks",01\n,\n \nsay "é",NA\n,\n',
        ' text , label ,,\n"fine, thanks",01,,\nsay "é",NA,,\n',
        'Reviews, 2024\n\nText\ntext;label\nfine, thanks;01\nsay "é";NA',
    ],
)
def test_spreadsheet_habits_give_the_clean_rows(tmp_path, content):
    assert read(tmp_path, "ROWS.CSV", content) == CLEAN


def test_an_edited_file_is_read_anew(tmp_path):
    assert read(tmp_path, "a.csv", "text\none") == [{"text": "one"}]
    assert read(tmp_path, "a.csv", "text\ntwo") == [{"text": "two"}]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xls", "x", "must end in .csv"),
        ("a.xlsx", b"PK\x03\x04", "not a whole Excel workbook"),
        ("a.csv", "", "has no rows"),
        ("a.csv", "text,label\n", "has no rows"),
        ("a.csv", 'text,label\na,x\n"b,x\nc,y\nd",y\ne,y\n', "line 3: a quote opens .* line 5"),
        ("a.csv", 'text,label\n"why,so\nhow,thus\n5",far\n', "line 2: a quote opens .* line 4"),
        ("a.tsv", 'text\tlabel\n"why\tso\n5"\tfar\n', "(?s)line 2: a quote.*`quotes: literal`"),
        ("a.csv.gz", "text,label", "cannot be unpacked"),
        ("a.csv.gz", gzip.compress(b"text,label\na,b\n", mtime=0)[:-9], "cannot be unpacked"),
        ("a.jsonl.zst", "{}", "cannot be unpacked"),
        ("a.parquet.gz", "", "must end in"),
        ("a.csv", 'label,text\nx,a\ny,"b\nx,c"\n', "line 3: a quote opens"),
        ("a.csv", "text,label\na,b,c\nd,e,f\n", "line 2 has 3 fields"),
        ("a.tsv", 'text\tlabel\n"open\ta\nnext\tb\nsay "x"\tc\td\n', "must be in quotes"),
        ("a.csv", 'text,label\na,b\n"open,c\nd,e\n', "must be in quotes"),
        ("a.csv", "text,text\na,b\n", "names 'text' 2 times"),
        ("a.csv", "text\nok\ncafé".encode("cp1252"), "line 3 is not UTF-8"),
        ("a.csv", "text\nok".encode("utf-16-le"), "not UTF-8"),
        ("a.json", '[{"a": 1},\n]', "line 2: not valid JSON"),
        ("a.json", '["a"]', "line 1 must be an object"),
        ("a.json", '{"a": 1, "a": 2}', "names 'a' 2 times"),
        ("a.json", '{"a": "\\ud83d"}', "half of a character"),
        ("a.json", '{"a": ' + "[" * 20 + "]" * 20 + "}", "at most 16 levels"),
        pytest.param("a.json", "[" * 100_000, "at most 16 levels", id="deep"),
        pytest.param("a.json", f'{{"a": "x{"x" * MAX_ROW_CHARACTERS}"}}', "may have", id="long"),
        pytest.param("a.csv", "a\nx" + "x" * MAX_ROW_CHARACTERS, "limit", id="long field"),
        pytest.param("a.jsonl", "x" * 9_000_000, "line 1 has over", id="long line"),
        pytest.param("a.csv", "\n" * 5_000_001, "a file may have 5,000,000", id="many lines"),
        pytest.param(
            "a.jsonl", "".join(f'{{"{n}": 1}}\n' for n in range(1001)), "1,000 columns", id="wide"
        ),
        ("a.parquet", "text,label", "not valid Parquet"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause) as error:
        read(tmp_path, name, content)
    assert name in str(error.value)


def test_columns_are_found_in_any_letter_case():
    assert find_column([{"Text": ""}], "text", "a.csv") == "Text"
    with pytest.raises(InputError, match=r"(?s)a.csv has no column 'label'.*Did you mean labels"):
        find_column([{"text": "", "labels": ""}], "label", "a.csv")


def test_an_excel_sheet_is_found_under_its_title(tmp_path):
    rows = [*CLEAN, {"text": "a number", "label": 7}]
    table = read_table(save(tmp_path / "rows.xlsx", rows), Header(["Label"]))
    assert table == [*CLEAN, {"text": "a number", "label": "7"}]
    assert table.at(0).endswith("rows.xlsx, sheet 'rows', row 4")


def test_what_pandas_saves_by_default_is_read(tmp_path):
    assert read(tmp_path, "a.json", pd.DataFrame(CLEAN).to_json()) == CLEAN


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,label\n"a\nb",x\n\nc,y\n'),
        ("a.jsonl", '\n{"text": "a"}\n\n{"text": ""}\n{"text": "c"}'),
        ("a.json", '[\n {"text":\n  "a"}\n,\n{"text": "c"}]'),
    ],
)
def test_each_row_knows_its_line(tmp_path, name, content):
    assert read(tmp_path, name, content).places == [2, 5]


@pytest.mark.parametrize(
    "cell",
    [
        "Dear you,\nso long",
        "well, well\nso, so",
        "1,000 cats\n2,000 dogs",
        "1 Elm St, 2\nOslo, NO\nx",
    ],
)
def test_a_cell_of_several_lines_is_read_without_a_word(tmp_path, caplog, cell):
    rows = [{"text": cell, "label": "x"}, {"text": "b", "label": "y"}]
    assert read_table(save(tmp_path / "a.csv", rows)) == rows
    assert not caplog.text


@pytest.mark.parametrize("separator", ["\t", ","])
@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(["a", '"a', 'a"', '"a" b', 'a "b"']), min_size=2, max_size=12))
def test_no_row_is_lost_to_a_quote(tmp_path_factory, separator, fields):
    rows = [list(pair) for pair in zip(fields[::2], fields[1::2], strict=False)]
    path = tmp_path_factory.mktemp("rows") / "a.csv"
    path.write_text("".join(separator.join(row) + "\n" for row in [["text", "label"], *rows]))
    assert [list(row.values()) for row in read_table(path, Header(quotes="literal"))] == rows
    with suppress(InputError):
        assert len(read_table(path)) == len(rows)


@pytest.mark.parametrize("texts", [['"Go," he said', "b", '"c"'], ['"open', "b", 'is 5"', "d"]])
def test_the_quotes_of_a_tsv_file_are_text_if_they_do_not_pair_up(tmp_path, texts):
    content = "text\tlabel\n" + "".join(f"{text}\t{n}\n" for n, text in enumerate(texts))
    assert [row["text"] for row in read(tmp_path, "a.tsv", content)] == texts


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl"])
def test_a_compressed_file_gives_the_same_rows(tmp_path, suffix):
    content = save(tmp_path / f"a{suffix}", CLEAN).read_bytes()
    packed = {"gz": gzip.compress(content), "bz2": bz2.compress(content)}
    packed |= {"xz": lzma.compress(content), "zst": pa.compress(content, "zstd", asbytes=True)}
    for ending, data in packed.items():
        assert read(tmp_path, f"a{suffix}.{ending}", data) == CLEAN
    with zipfile.ZipFile(path := tmp_path / f"a{suffix}.zip", "w") as archive:
        archive.writestr("a", content)
    assert read_table(path) == CLEAN
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b", content)
    with pytest.raises(InputError, match="must hold one file, but holds 2"):
        read_table(path)


def test_the_limit_on_size_holds_for_what_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over 1,000 bytes"):
        read(tmp_path, "a.csv.gz", gzip.compress(b"text\n" * 1000))
