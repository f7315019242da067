import bz2
import csv
import gzip
import io
import lzma
import warnings
import zipfile
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import InputError, read_table
from nearkin.reading import apply_records, learn_columns
from nearkin.reading.files import limits, read_batches, read_source, streams

NAMES = ["name", "city", "amount", "rate", "joined"]
ROWS = [
    ("José Müller", "Zürich", 1250.5, 0.125, date(2020, 3, 14)),
    ("Lee, Ann", "Paris", -30.0, 0.5, date(2021, 11, 2)),
    ('Bob "B" O\'Neil', "Paris", 45000.0, 0.25, date(2019, 1, 25)),
    ("Eve", "Orléans", None, 0.75, date(2022, 7, 4)),
    ("Zoë", "Zürich", 1234567.25, 0.1, date(2018, 12, 31)),
]


def written(rows=(NAMES, *ROWS), number=str, **dialect):
    text = io.StringIO()
    cells = [[number(cell) if isinstance(cell, float) else cell for cell in row] for row in rows]
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(cells)
    return text.getvalue()


def workbook(sheets, margin=0):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd"}) as book:
        book.set_properties({"created": datetime(2020, 1, 1)})  # the same bytes on every run
        for rows in sheets:
            sheet = book.add_worksheet()
            for at, row in enumerate(rows):
                sheet.write_row(at + margin, margin, row)
    return file.getvalue()


def parquet(rows=ROWS, names=NAMES):
    file = io.BytesIO()
    pl.DataFrame(rows, names, orient="row").write_parquet(file)
    return file.getvalue()


def read(content, **options):
    return read_table(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


PLAIN = written()
SAVED = {
    "plain": PLAIN,
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "decimal commas": written(number=german, delimiter=";"),
    "quoted decimal commas": written(number=german),
    "grouping and currency": written(number=lambda value: f"${value:,}"),
    "units": written(number=lambda value: f"{value} kg"),
    "padded": written(delimiter="\x01", quoting=csv.QUOTE_NONNUMERIC).replace("\x01", ", "),
    "crlf": written(lineterminator="\r\n"),
    "cr": written(lineterminator="\r"),
    "bom": PLAIN.encode("utf-8-sig"),
    "cp1252": PLAIN.encode("cp1252"),
    "utf-16": written(delimiter="\t").encode("utf-16"),
    "gzip": gzip.compress(PLAIN.encode(), mtime=0),
    "xz": lzma.compress(PLAIN.encode()),
    "bzip2": bz2.compress(PLAIN.encode()),
    "fast bzip2": bz2.compress(PLAIN.encode(), 1),
    "xls": (Path(__file__).parent / "customers.xls").read_bytes(),
    "ods": (Path(__file__).parent / "customers.ods").read_bytes(),
    "comment": "# made by Ann, in May, from the ledger, by hand, twice\n" + PLAIN,
    "markdown": written([NAMES, ["---"] * 5, *ROWS], delimiter="|"),
    "total and average": PLAIN + "Total,,1280787.75,1.725,\nAverage,,320196.9,0.345,\n",
    "subtotals": PLAIN.replace("\nEve", "\nNorth Total,,46220.5,,\nEve") + "Grand Total,,1280787.75,,\n",
    "joined files with marks": "".join("\ufeff" + written([NAMES, *rows]) for rows in (ROWS[:2], ROWS[2:])),
    "short sheet first": workbook([[NAMES, *ROWS], [NAMES, *ROWS * 20]]),
    "title": "Customers, 2024\n\n" + PLAIN,
    "padded title": "Customers,,,,\n,,,,\n" + PLAIN,
    "details": "Exported,2024-01-31\nBy,Ann\n\n" + PLAIN,
    "separator line": "sep=;\n" + written(delimiter=";"),
    "groups and units": written([["who", "", "money", "", "when"], NAMES, ["", "", "$", "%", ""], *ROWS]),
    "surplus separators": PLAIN.replace("\n", ",,\n"),
    "uneven separators": PLAIN.replace("14\n", "14,,,\n"),
    "empty rows": PLAIN.replace("\nEve", "\n\n,,,,\n  \nEve") + ",,,,\n\n",
    "empty column": written([(row[0], "", *row[1:]) for row in (NAMES, *ROWS)]),
    "totals": PLAIN + "Total,,1280787.75,1.725,\n",
    "footnotes": PLAIN + "\nSource: the office\n",
    "blocks with a header each": written([NAMES, *ROWS[:2], [], NAMES, *ROWS[2:]]),
    "joined files": written([NAMES, *ROWS[:2], NAMES, *ROWS[2:]]),
    "pounds in cp1252": written(number=lambda value: f"£{value}").encode("cp1252"),
    "pandas index": written([["", *NAMES], *((at * 3, *row) for at, row in enumerate(ROWS))]),
    "r index": written([NAMES, *((at + 1, *row) for at, row in enumerate(ROWS))]),
    "question marks": PLAIN.replace(",,", ",?,"),
    "stray spaces": PLAIN.replace("city", " city ").replace("Orléans", " Orléans "),
    "parquet": parquet(),
    "excel": workbook([[NAMES, *ROWS]]),
    "excel with notes": workbook([[["Read me"]], [["Customers"], [], NAMES, *ROWS]], margin=2),
}


@pytest.mark.parametrize("way", SAVED)
def test_one_table_saved_in_many_ways(way):
    table = read(SAVED[way])
    assert (table.columns, table.rows()) == (NAMES, ROWS)


SALES = [(f"shop {at}", 1250.5 * at, 3 + at % 4) for at in range(1, 13)]


@pytest.mark.parametrize(
    "last",
    [
        [("", 97539.0, 54)],
        [("", 97539.0, "")],
        [("", 97540.0, 4.5)],
        [("Итого", 97539.0, 54)],
        [("Total (12 shops)", 97539.0, 4.5)],
        [("", 97539.0, 54), ("", 8128.25, 4.5)],
        [("Total", 8128.25, 4.5)],
    ],
)
@pytest.mark.parametrize("way", ["plain", "german", "excel"])
def test_a_last_row_of_sums_needs_no_known_label(way, last):
    rows = [("shop", "sales", "staff"), *SALES, *last]
    german = written(rows, lambda value: f"{value:_.2f}".replace(".", ",").replace("_", "."), delimiter=";")
    assert read({"plain": written(rows), "german": german, "excel": workbook([rows])}[way]).rows() == SALES


@pytest.mark.parametrize(
    "rows",
    [
        [*SALES, ("", 90000.0, 4)],
        [*SALES, ("head office", 97539.0, 4)],
        [*SALES, ("Total", 2000.0, 3)],
        [(age, 1, "") for age in range(30, 40)] + [(41, 10, "")],
        [(1, sales, 3) for _, sales, _ in SALES] + [(1, 97539.0, 3)],
        [("a", 1, 1), ("b", 2, 2), ("c", 0, 0)] + [("d", 0, 0)] * 9 + [("", 3, 3)],
        [("a", 1, 1), ("b", -1, -1)] * 6 + [("c", 1, 1), ("", 1, 1)],
        [(f"shop {at}", 2**at, 3 * 2**at) for at in range(14)],
        [("a", "n/a", "n/a"), ("b", "9-10", "9-10"), ("Total", "1.500-2", "1.500-2")],
        [("a", "1.500-9", "1.500-9"), ("b", "1.500-8", "1.500-8"), ("Total", "1.500-2", "1.500-2")],
    ],
    ids=[
        "no sum",
        "one sum under a name",
        "a company",
        "an empty column",
        "one sum in a full row",
        "few terms",
        "terms that cancel",
        "doubling",
        "a label under one decimal mark",
        "no numbers under one decimal mark",
    ],
)
def test_a_last_row_that_may_be_data_is_kept(rows):
    assert len(read(written([("shop", "sales", "staff"), *rows]))) == len(rows)


@pytest.mark.parametrize("saved", [written, lambda rows: workbook([rows]), lambda rows: parquet(rows[1:], rows[0])])
@pytest.mark.parametrize(
    ("first", "is_data"),
    [
        (("Total", 97539.0, 54), False),
        (("Grand total:", 97539.0, None), False),
        (("Total", 90000.0, 50), True),
        (("head office", 97539.0, 54), True),
    ],
)
def test_a_first_row_is_skipped_only_for_both_its_label_and_its_sums(saved, first, is_data):
    assert read(saved([("shop", "sales", "staff"), first, *SALES])).rows() == [first] * is_data + SALES


def test_totals_at_both_ends():
    total = ("Total", 97539.0, 54)
    assert read(written([("shop", "sales", "staff"), total, *SALES, total])).rows() == SALES


@pytest.mark.parametrize(("last", "is_data"), [((None, 79800, 1200), False), ((None, 70000, 1000), True)])
@pytest.mark.parametrize("way", ["text", "parquet"])
def test_sums_are_found_in_long_text_and_in_parquet(small_blocks, way, last, is_data):
    names, rows = ["shop", "sales", "staff"], [(f"shop {at}", at, 3) for at in range(400)]
    content = written([names, *rows, last]).encode() if way == "text" else parquet([*rows, last], names)
    assert read(content).rows() == rows + [last] * is_data
    note = "Skipped the last row, which holds the total of 'sales', 'staff'."
    assert (note in read_source(io.BytesIO(content)).notes) != is_data


@pytest.mark.parametrize("cell", [date(2020, 1, 1), True, [1.5], {"a": 1}, b"\xff"])
def test_sums_beside_cells_of_other_types_in_parquet(cell):
    names, rows = ["shop", "sales", "staff", "other"], [(*row, cell) for row in SALES]
    assert read(parquet([*rows, (None, 97539.0, 54, None)], names)).rows() == rows
    assert len(read(parquet([*rows, ("head office", 97539.0, 54, cell)], names))) == 13


def test_a_few_sums_among_many_columns_are_chance():
    rows = [[f"x{at}" for at in range(10)], *[[1] * 10] * 9, [9, 9, 9] + [1] * 7]
    assert len(read(written(rows))) == 10


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,2.5,a\n3,4.5,b\n", ["0", "1", "2"], [(1, 2.5, "a"), (3, 4.5, "b")]),
        ("1,5;2,5\n3,5;4,5\n", ["0", "1"], [(1.5, 2.5), (3.5, 4.5)]),
        (" 1  2.5 ?\n10  3.5 4\n", ["0", "1", "2"], [(1, 2.5, None), (10, 3.5, 4)]),
        ("p,x\ne,x\np,b\n", ["0", "1"], [("p", "x"), ("e", "x"), ("p", "b")]),
        ("kind,cap\ne,x\np,x\n", ["kind", "cap"], [("e", "x"), ("p", "x")]),
        ("land,2019,2020\nPeru,5,7\nChad,1,9\n", ["land", "2019", "2020"], [("Peru", 5, 7), ("Chad", 1, 9)]),
        ("0,1,2\n5,7,1\n", ["0", "1", "2"], [(5, 7, 1)]),
        ("name\nAnn Lee\nBob Ray\n", ["name"], [("Ann Lee",), ("Bob Ray",)]),
        ("a,a,\n1,2,3\n", ["a", "a.1", "Unnamed: 2"], [(1, 2, 3)]),
        ('size,n\n5" disk,1\n8" disk,2\n', ["size", "n"], [('5" disk', 1), ('8" disk', 2)]),
        ("^a.*$,*\n1,2\n", ["^a.*$.1", "*.1"], [(1, 2)]),
        ("x\n1,5\n2,5\n3\n", ["x"], [(1.5,), (2.5,), (3,)]),
        ("1,,\n7,2,3\n2,9,4\n", ["0", "1", "2"], [(1, None, None), (7, 2, 3), (2, 9, 4)]),
        ("sex,10,20,30\nm,1,2,7\nm,4,5,1\n", ["sex", "10", "20", "30"], [("m", 1, 2, 7), ("m", 4, 5, 1)]),
        ("a;b\n950;3\n12.000;5\n", ["a", "b"], [(950, 3), (12000, 5)]),
        (b"a,b\n\xa35,x\n\xa36,y\n", ["a", "b"], [(5, "x"), (6, "y")]),
        ("имя,b\nЛилия,1\n".encode("cp1251"), ["имя", "b"], [("Лилия", 1)]),
        ("land,1990,2000\nPeru,5,7\nChad,1,9\n", ["land", "1990", "2000"], [("Peru", 5, 7), ("Chad", 1, 9)]),
        ("Ann,1990,2000\nBob,1985,2001\n", ["0", "1", "2"], [("Ann", 1990, 2000), ("Bob", 1985, 2001)]),
        ("w, kg;h, m\n1,5;2,5\n3,5;4,5\n", ["w, kg", "h, m"], [(1.5, 2.5), (3.5, 4.5)]),
        ("a,b\n-,-\n1,2\n", ["a", "b"], [(None, None), (1, 2)]),
        ("a,b\nGood,1\nPoor,2\nAverage,3\n", ["a", "b"], [("Good", 1), ("Poor", 2), ("Average", 3)]),
        ("a,b\n", ["a", "b"], []),
        ("a,b\n1,2", ["a", "b"], [(1, 2)]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*--decimal")
def test_headers_and_odd_shapes(text, names, rows):
    table = read(text)
    assert (table.columns, table.rows()) == (names, rows)


def test_options_override_what_is_detected():
    assert read("a;b\n1;2\n", header_row=0).rows() == [("a", "b"), ("1", "2")]
    assert read("a:b\n1:2\n", separator=":").rows() == [(1, 2)]
    assert read("a,b\nŁódź,1\n".encode("cp1250"), encoding="cp1250")["a"][0] == "Łódź"
    assert read(workbook([[NAMES, *ROWS], [["a"], [1]]]), sheet="sheet2").rows() == [(1,)]


def test_a_cell_merged_down_a_column_holds_for_each_of_its_rows():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B1:C2", "Report")
        sheet.write_row("B3", ["region", "n"])
        sheet.merge_range("B4:B5", "North")
        sheet.write_column("C4", [1, 2, 3])
    assert read(file.getvalue()).rows() == [("North", 1), ("North", 2), (None, 3)]


def test_junk_is_reported():
    with pytest.warns(UserWarning, match="price: 1 unreadable cell.*Ask"):
        assert read("price\n1\n2\n3\n4\nAsk\n")["price"].to_list() == [1, 2, 3, 4, None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n3,4,5\n6,7\n", "Row 3 has '5' in column 3"),
        (b'a,b\n1,"x\n2,y\n3,z\n', "quote opens on line 2"),
        (b'a,b\n1,"x\n2,y\n3,"z\n', "quote opens on line 2"),
        (gzip.compress(PLAIN.encode())[:-20], "cut short"),
        (parquet()[:-20], "Parquet"),
        (workbook([ROWS])[:-200], "workbook"),
        (bytes(range(256)) * 20, "not a table"),
        (b'[{"a": 1, "b": 2},\n{"a": 3, "b": 4}]', "not a table"),
        (b"<html><table><tr><td>a</td></tr></table>", "not a table"),
        (b"a,b\n1,20\nb,a\n30,2\n", "again in another order"),
    ],
    ids=range(11),
)
def test_damaged_files_get_a_clear_error(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_damage_that_the_workbook_readers_do_not_expect_gets_a_clear_error():
    panics = bytearray((Path(__file__).parent / "customers.xls").read_bytes())
    panics[1634] = 0
    with zipfile.ZipFile(no_such_encoding := io.BytesIO(), "w") as archive:
        archive.writestr("content.xml", '<?xml version="1.0" encoding="UTF-0"?><a/>')
    for content in panics, no_such_encoding.getvalue():
        with pytest.raises(InputError, match="not a workbook"):
            read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_table(tmp_path / "absent.csv")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(limits, "CELL_BYTES", 500)


def test_batches_hold_every_row_and_are_read_alike(small_blocks):
    rows = [(at, "1,5" if at < 3 else "1.250", "two\nlines" if at < 300 else "Orléans") for at in range(400)]
    content = written([("n", "x", "note"), *rows], delimiter=";").encode("cp1252")
    batches = list(read_batches(io.BytesIO(content)))
    assert len(batches) > 5
    assert pl.concat(batch.native for batch in batches).rows() == [(str(n), x, note) for n, x, note in rows]
    records = [column.record for column in learn_columns({"x": [1.0]})]
    assert set(apply_records(batches[-1], records)[0].values) == {1250}


@pytest.mark.parametrize(
    ("first", "later", "value"),
    [
        ("x,y\n8.9%,a\n12.5%,b\n", workbook([[["x", "y"], [0.089, "a"]]]), 8.9),
        ("x,y\n8.9%,a\n12.5%,b\n", workbook([[["x", "y"], [8.9, "a"]]]), 8.9),
        ("x,y\n8.9%,a\n12.5%,b\n", "x,y\n0.5,a\n", 0.5),
        (workbook([[["x", "y"], [0.089, "a"], [0.125, "b"]]]), "x,y\n8.9%,a\n", 0.089),
        ("x,y\n8.9,a\n12.5,b\n", "x,y\n8.9%,a\n", 8.9),
        ("x,y\n52000.5,a\n31000,b\n", "x;y\n45.000;a\n", 45000),
        ("x,y\n5.5,a\n3,b\n", "x;y\n4.125;a\n", 4.125),
        ("x,y\n5,a\n3,b\n", 'x,y\n"1,250",a\n', 1250),
        ("x;y\n5,5;a\n3;b\n", "x,y\n4.125,a\n", 4.125),
    ],
    ids=range(9),
)
def test_a_later_file_in_another_style_is_read_on_the_scale_of_the_first(first, later, value):
    first, later = (read_source(io.BytesIO(one.encode() if isinstance(one, str) else one)) for one in (first, later))
    assert apply_records(later, [learn_columns(first)[0].record])[0].values.tolist() == [value]


def test_one_known_name_finds_a_header_of_numbers_but_not_a_title():
    spectra = b"400.5,401.0,class\n0.1,0.2,a\n0.3,0.1,b\n"
    for content in (spectra, b"Class\n\n" + spectra):
        assert read_source(io.BytesIO(content), layouts=[["class"]]).names == ["400.5", "401.0", "class"]


def test_a_parquet_folder_is_read_in_order(tmp_path):
    for part in range(3):
        pl.DataFrame({"a": [part]}).write_parquet(tmp_path / f"[{part}].parquet")
    assert read_table(tmp_path)["a"].to_list() == [0, 1, 2]


def test_known_names_find_the_header_of_a_table_of_words():
    source = read_source(io.BytesIO(b"my,list\nCap,Kind\nx,e\n"), layouts=[["kind", "cap"]])
    assert source.native.rows() == [("x", "e")]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"\",;\t \n\n\r'=-.é\0", "1", "2.5", "a", "NA", "3/4/2020", "sep="]), max_size=25))
def test_any_text_gives_a_table_or_a_clear_error(pieces):
    with suppress(InputError), warnings.catch_warnings(action="ignore", category=UserWarning):
        assert isinstance(read("".join(pieces)), pl.DataFrame)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from(["excel", "parquet", "gzip", "utf-16"]), st.integers(0, 10**6), st.integers(1, 255))
def test_a_changed_byte_gives_a_table_or_a_clear_error(way, place, change):
    content = bytearray(SAVED[way])
    content[place % len(content)] ^= change
    with suppress(InputError), warnings.catch_warnings(action="ignore", category=UserWarning):
        assert isinstance(read(bytes(content)), pl.DataFrame)
