"""Second header rows, and one table below another."""

import io

import pytest
import xlsxwriter

from nearkin import InputError
from nearkin.reading.files import FileOptions, read_source

HEADER = "name,sex,height,weight\n"
BODY = "".join(f"N{at},{'mf'[at % 2]},{170 + at},{60.5 + at}\n" for at in range(8))
CITIES = "city,land,people,area\n" + "Paris,F,2,5\nRome,I,3,6\n"


def as_text(text):
    return io.BytesIO(text.encode())


def as_sheet(text):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        for at, line in enumerate(text.splitlines()):
            sheet.write_row(at, 0, line.split(","))
    return io.BytesIO(file.getvalue())


both_formats = pytest.mark.parametrize("saved", [as_text, as_sheet])


@both_formats
@pytest.mark.parametrize(
    "rows",
    [
        ",,cm,kg",
        ",,-,-",
        "Units,,cm,cm",
        "text,m/f,cm,cm",
        "string,string,int,float",
        ",,cm,kg\n,,Avg,Max",
        "Your name?,Your sex?,How tall are you?,How heavy are you?\nQID1,QID2,QID3,QID4",
    ],
)
def test_what_describes_the_columns_is_not_data(saved, rows):
    source = read_source(saved(f"{HEADER}{rows}\n{BODY}"))
    assert source.native.equals(read_source(saved(HEADER + BODY)).native) and "Skipped" in source.notes[0]


def test_questions_above_answers_in_words():
    answers = "m,good\nf,bad\n" * 3
    assert len(read_source(as_text("Q1,Q2\nWhat is your sex?,How did we do?\n" + answers))) == 6
    assert len(read_source(as_text("Q1,Q2\nx,fair\n" + answers))) == 7


@both_formats
def test_a_name_over_several_columns_is_joined_to_theirs(saved):
    source = read_source(saved("name,sex,size,\n,,height,weight\n" + BODY))
    assert (source.names, len(source)) == (["name", "sex", "size height", "size weight"], 8)


@pytest.mark.parametrize(
    "row", ["Zed,m,tall,heavy", "Zed,,absent,absent", "Zed,x,tall,70", "Zed,x,?,unknown", "Zed,,-,-"]
)
def test_a_first_row_with_junk_is_still_data(row):
    assert read_source(as_text(f"{HEADER}{row}\n{BODY}")).native["name"][0] == "Zed"


@both_formats
@pytest.mark.parametrize(
    ("text", "row"),
    [
        (HEADER + BODY + "\n" + CITIES, 11),
        (HEADER + BODY + "\nCities\n" + CITIES, 12),
        (HEADER + BODY * 30 + "\n\n" + CITIES, 244),
        (HEADER + BODY + "\n" + CITIES + "Oslo,N,1,4\n" * 200, 11),
        (HEADER + BODY + "\ncode,meaning\nm,male\nf,female\n", 11),
    ],
    ids=["short", "titled", "far down", "longer than the first", "a legend"],
)
def test_a_second_table_is_refused(saved, text, row):
    with pytest.raises(InputError, match=f"second table starts at row {row},"):
        read_source(saved(text))


def test_the_lower_table_can_be_chosen():
    assert len(read_source(as_text(HEADER + BODY + "\n" + CITIES), FileOptions(header_row=11))) == 2


@both_formats
@pytest.mark.parametrize(
    "text",
    [
        "Report,Sales\nRows,16\nYear,2020\nMonth,5\n\n" + HEADER + BODY * 2,
        "Men\n" + HEADER + BODY + "\nWomen\n" + HEADER + BODY,
        HEADER + BODY + "\n" + BODY.replace("170,60.5", "tall,heavy"),
    ],
    ids=["details above", "the same header again", "junk after an empty row"],
)
def test_one_table_in_blocks_is_read_whole(saved, text):
    source = read_source(saved(text))
    assert (source.names, len(source)) == (HEADER.split()[0].split(","), 16)


def test_a_known_name_heads_a_plain_list_below_its_title():
    assert read_source(as_text("To remove\n\ntag\nP-1\nP-2\n"), layouts=[["tag"]]).native["tag"].to_list() == [
        "P-1",
        "P-2",
    ]
