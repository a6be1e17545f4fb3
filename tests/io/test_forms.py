"""Files as people save and type them: the same result, or a refusal that names the cause."""

import gzip
import re
import unicodedata
from datetime import date, datetime

import polars as pl
import pytest
import xlsxwriter
import xopen
from hypothesis import given, settings
from hypothesis import strategies as st

from lrpipe import DataError, LrpipeError
from tests.support import estimates, write

HEADER = ["area", "city", "sold", "y"]
CITIES = {"Köln": 0, "None": 500, "São Paulo": -250}
DAYS = [(k * 37) % 300 for k in range(60)]
# y = 1000 + 2·area + the city's effect + 3·(days since 1970), exactly.
ROWS = [
    [
        f"{700.5 + 31 * k}",
        city,
        str(date.fromordinal(date(2020, 1, 1).toordinal() + day)),
        f"{1000 + 1401 + 62 * k + effect + 3 * (18262 + day)}",
    ]
    for k, (day, (city, effect)) in enumerate(zip(DAYS, list(CITIES.items()) * 20, strict=True))
]
ANSWER = {"(Intercept)": 1000, "area": 2, "city=None": 500, "city=São Paulo": -250, "sold": 3}


def text(rows=ROWS, header=HEADER, separator=",", end="\n", cell="{}"):
    return "".join(separator.join(cell.format(each) for each in row) + end for row in [header, *rows])


def changed(column, change):
    return [[change(each) if at == column else each for at, each in enumerate(row)] for row in ROWS]


def with_line(number, line):
    lines = text().splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :]]) + "\n"


CLEAN = text()
TYPED = pl.read_csv(CLEAN.encode(), try_parse_dates=True)


@pytest.fixture(params=["whole", "in blocks"])
def read(request, fit, small_batches):
    if request.param == "in blocks":
        small_batches()

    def run(content, name="d.csv", features=HEADER[:3], **load):
        path = name if content is None else write(name, content)
        result = fit(path, load=load, features=features, split={"test": 0.2})
        assert result.metrics["rows_read"] == 60
        return estimates(result)

    return run


SAME = {
    "bom": "\ufeff" + CLEAN,
    "crlf": text(end="\r\n"),
    "old mac": text(end="\r"),
    "doubled cr": text(end="\r\r\n"),
    "no final newline": CLEAN.rstrip(),
    "semicolon": text(separator=";"),
    "tab": text(separator="\t"),
    "pipe": text(separator="|"),
    "all quoted": text(cell='"{}"'),
    "quoted after spaces": text(cell='"{}"', separator=", "),
    "trailing separator": text(end=",\n"),
    "trailing separator in rows": text([[*row, ""] for row in ROWS]),
    "trailing separator in header": text(header=[*HEADER, ""]),
    "blank rows": "\n\n" + with_line(30, "") + "\n\n",
    "row of spaces": with_line(2, "   "),
    "bare separators": with_line(40, ",,,") + ",,,\n , , , \n",
    "spaces around": text(cell=" {}\u00a0"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "letter case": text(header=["AREA", "City", "sold", "Y"]),
    "other order": text([row[::-1] for row in ROWS], HEADER[::-1]),
    "extra columns": text([["", *row, '"a, ""b""\nc"'] for row in ROWS], ["", *HEADER, "notes"]),
    "stray quote": text([[*row, '5" tile'] for row in ROWS], [*HEADER, "notes"]),
    "looks compressed": text([["x^1", *row] for row in ROWS], ["x^2", *HEADER]),
    "iso times": text(changed(2, lambda day: f"{day}T00:00:00")),
    "iso zones": text(changed(2, lambda day: f"{day} 02:00:00+02:00")),
    "year first": text(changed(2, lambda day: day.replace("-", "/"))),
    "exponents": text(changed(0, lambda area: f"+{float(area):.6E}")),
    "title": "Sales by area, 2020\nExported on Monday\n\n" + CLEAN,
    "padded title": "Sales;;;\n" + text(separator=";"),
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_result_with_no_setting(read, form):
    assert read(SAME[form]) == pytest.approx(ANSWER)


def grouped(value, thousands=",", decimal="."):
    return f"{float(value):,}".removesuffix(".0").translate({44: thousands, 46: decimal})


NEEDS_A_SETTING = {
    "decimal comma": (text(changed(0, lambda area: area.replace(".", ",")), separator=";"), {"decimal": ","}),
    "thousands": (text(changed(3, lambda y: f'"{grouped(y)}"')), {"thousands": ","}),
    "thousands only in large values": (text(changed(0, lambda area: f'"{grouped(area)}"')), {"thousands": ","}),
    "spaces for thousands": (text(changed(3, lambda y: grouped(y, "\u202f"))), {"thousands": " "}),
    "points for thousands": (
        text(changed(0, lambda area: grouped(area, ".", ",")), separator=";"),
        {"decimal": ",", "thousands": "."},
    ),
    "currency": (text(changed(3, "${}".format)), {"currency": "$"}),
    "currency after": (text(changed(3, "{} €".format)), {"currency": "€"}),
    "day first": (text(changed(2, lambda day: f"{date.fromisoformat(day):%d/%m/%Y}")), {"date_format": "%d/%m/%Y"}),
    "month first": (text(changed(2, lambda day: f"{date.fromisoformat(day):%m/%d/%y}")), {"date_format": "%m/%d/%y"}),
    "month names": (text(changed(2, lambda day: f"{date.fromisoformat(day):%d-%b-%y}")), {"date_format": "%d-%b-%y"}),
    "units row": (with_line(2, "m²,,date,EUR"), {"units_row": True}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (text(separator="\t", end="\r\n").encode("utf-16"), {"encoding": "utf-16"}),
    "odd separator": (text(separator=":"), {"separator": ":"}),
    "long title": ("title\n" * 60 + CLEAN, {"skip_lines": 60}),
}


@pytest.mark.parametrize("form", NEEDS_A_SETTING)
def test_a_refusal_names_the_setting_that_then_works(read, form):
    content, load = NEEDS_A_SETTING[form]
    with pytest.raises(DataError, match=rf"load\.{next(iter(load))}"):
        read(content)
    assert read(content, **load) == pytest.approx(ANSWER)


@pytest.mark.parametrize(
    ("cell", "load", "slope"),
    [
        ("{}.000", {"thousands": "."}, 1e-3),
        ("{}.000", {"decimal": "."}, 1),
        ("{},000", {"thousands": ","}, 1e-3),
        ("{},000", {"decimal": ","}, 1),
    ],
)
def test_a_lone_mark_before_three_digits_is_never_guessed(fit, cell, load, slope):
    path = write("d.csv", "x;y\n" + "".join(f"{cell.format(k)};{k}\n" for k in (1, 2, 4)))
    with pytest.raises(DataError, match=r"line 2.*\n.*load\.(decimal.*thousands|thousands.*decimal)"):
        fit(path)
    assert estimates(fit(path, load=load))["x"] == pytest.approx(slope)


def test_points_for_thousands_are_noticed_late_in_a_file_and_beside_hundreds(fit, small_batches):
    small_batches()
    for content in ("x;y\n" + "950;1\n" * 500 + "1.050;2\n", "x,y\n950,1\n1.050,2\n980,3\n"):
        with pytest.raises(DataError, match=r'"1\.050" could mark decimals or thousands'):
            fit(write("d.csv", content))


def test_a_spelling_that_needs_a_setting_is_not_dropped(fit):
    with pytest.raises(DataError, match=r"load\.thousands"):
        fit(write("d.csv", "x,y\n" + "5,1\n6,2\n" * 50 + '"1,200",3\n'), validate={"on_failure": "drop"})


def test_categories_that_differ_only_in_case(read):
    content = CLEAN.replace("Köln", "KÖLN", 5)
    with pytest.raises(DataError, match=r"features\.city\.case: fold"):
        read(content)
    folded = read(content, features=["area", {"city": {"case": "fold"}}, "sold"])
    assert folded == pytest.approx({name if "=" not in name else name.lower(): each for name, each in ANSWER.items()})
    assert read(content, features=["area", {"city": {"case": "keep"}}, "sold"]) == pytest.approx(
        ANSWER | {"city=Köln": 0}, abs=1e-6
    )


REFUSED = {
    "bad cell": (with_line(50, "12O5,Köln,2020-01-01,5"), 'd.csv, line 50, column "area": "12O5" is not a number'),
    "bad first cell": (with_line(2, "?,Köln,2020-01-01,5"), 'line 2, column "area": "?" is not a number'),
    "after blank and broken lines": (
        with_line(50, '\n1,"Kö\nln",2020-01-01,5\n1,Köln,2020-13-45,5'),
        'line 53, column "sold": "2020-13-45"',
    ),
    "long row": (with_line(45, "1,200,Köln,2020-01-01,5"), "line 45: the row has 5 fields and the header has 4"),
    "long row with an empty end": (with_line(45, "1,200,Köln,2020-01-01,"), "line 45: the row has 5 fields"),
    "short row": (
        with_line(45, "1200,Köln,2020-01-01"),
        'line 45: the row has 3 fields and the header has 4; it ends before column "y"',
    ),
    "short quoted row": (with_line(45, '1200,"Köln, DE",2020-01-01'), "line 45: the row has 3 fields"),
    "duplicate header": (
        text([[*row, "1"] for row in ROWS], [*HEADER, " area"]),
        'duplicate column, "area", as fields 1 and 5',
    ),
    "truncated": (CLEAN[:-14], "line 61: the row has 3 fields"),
    "truncated in quotes": (text(cell='"{}"')[:-4], "line 61: a quoted field is not closed"),
    "truncated gzip": (gzip.compress(CLEAN.encode())[:-30], "unreadable or truncated"),
    "row of totals": (
        CLEAN + f"1,Köln,2020-01-01,{TYPED['y'].sum()}\n",
        "sums up other rows, so this is a row of totals",
    ),
    "only a header": (text([]), "has no rows"),
    "empty": ("", "has no rows"),
    "text target": (text(changed(3, lambda y: "high" if y > "58" else "low")), "is a classification problem"),
    "identifier": (text([[row[0], f"A-{at}", *row[2:]] for at, row in enumerate(ROWS)]), "That is an identifier"),
    "date left as text": (
        text(changed(2, lambda day: f"{date.fromisoformat(day):%a the %dth of %B}")),
        "a date left as text",
    ),
    "a late bad byte": (
        CLEAN.encode() * 1 + "\n".join(text().splitlines()[1:]).encode() + b"\n1,K\xf6ln,2020-01-01,5\n",
        "line 122: this is not UTF-8",
    ),
}


@pytest.mark.parametrize("form", REFUSED)
def test_always_refused(read, form):
    with pytest.raises(DataError, match=re.escape(REFUSED[form][1])):
        read(REFUSED[form][0])


@pytest.mark.parametrize("form", ["long row", "short row"])
def test_a_ragged_row_is_refused_even_if_its_columns_are_unused(fit, form):
    with pytest.raises(DataError, match="line 45"):
        fit(write("d.csv", REFUSED[form][0]), target="area", features=[], validate={"on_failure": "drop"})


def test_whole_numbers_that_turn_into_decimals_a_million_rows_in(fit):
    result = fit(write("d.csv", "x,y\n" + "1,3\n2,5\n" * 500_000 + "2.5,6\n"))
    assert (result.model.ranges["x"].high, result.metrics["train_r2"]) == (2.5, pytest.approx(1))


def test_a_column_that_starts_empty_is_judged_by_its_later_cells(fit, small_batches):
    small_batches()
    result = fit(write("d.csv", "g,y\n" + ",1\n" * 600 + "a,5\nb,7\n"))
    assert estimates(result) == pytest.approx({"(Intercept)": 5, "g=b": 2, "g=(null)": -4})


@pytest.mark.parametrize(
    ("word", "load"),
    [
        ("NA", {}),
        ("n/a", {}),
        ("null", {}),
        ("", {}),
        (" ", {}),
        ("NaN", {}),
        ("-999", {"null_values": -999}),
        ("?", {"null_values": ["?"]}),
    ],
)
def test_words_for_missing(fit, word, load):
    path = write("d.csv", f"x,y\n1,2\n{word},4\n3,6\n")
    assert estimates(fit(path, load=load, features={"x": {"missing": "mean"}})) == pytest.approx(
        {"(Intercept)": 0, "x": 2}
    )


@pytest.mark.parametrize(
    "name", ["floor area (m²)", 'the "area"', "^area$", "*", "面积", "क्षेत्र", "a.b, c", "[x]", "row", "check_output"]
)
def test_any_column_name(fit, name):
    quoted = '"' + name.replace('"', '""') + '"'
    path = write("d.csv", text(header=[quoted, *HEADER[1:]]) + "-1,Köln,2020-01-01,5\n")
    rules = {"columns": {name: {"greater_than": 0, "unique": True}}, "on_failure": "drop"}
    result = fit(path, features=[name, "city", "sold"], validate=rules, split={})
    assert estimates(result)[name] == pytest.approx(2)
    assert result.model.predict(pl.read_csv(path, new_columns=[name, *HEADER[1:]]))["prediction"][0] == pytest.approx(
        float(ROWS[0][3])
    )


@pytest.mark.parametrize("name", ["my data/d [1].csv", "данные/D.CSV", "d.tsv", "d.txt", "d"])
def test_any_path(read, name):
    write("my data/d 1.csv", "wrong")
    assert read(CLEAN, name) == pytest.approx(ANSWER)


@pytest.mark.parametrize("name", ["d.csv.gz", "d.tsv.zst", "d.jsonl.gz"])
def test_compressed(read, name):
    with xopen.xopen(name, "wb", threads=0) as file:
        file.write((TYPED.write_ndjson() if "json" in name else CLEAN).encode())
    assert read(None, name) == pytest.approx(ANSWER)
    with open(name, "rb") as file, pytest.raises(DataError, match="truncated"):
        read(file.read()[:-20], f"cut-{name}")


@pytest.mark.parametrize(
    ("name", "writer"),
    [("d.PARQUET", "write_parquet"), ("d.arrow", "write_ipc"), ("d.jsonl", "write_ndjson"), ("d.xlsx", "write_excel")],
)
def test_other_formats(read, name, writer):
    getattr(TYPED, writer)(name)
    assert read(None, name) == pytest.approx(ANSWER)
    with open(name, "rb") as file, pytest.raises(DataError, match=f"cut-{name}"):
        read(file.read()[:-20], f"cut-{name}")


@pytest.mark.parametrize("path", ["parts [a]", "parts [a]/**/*.*t", "parts [a]/*"])
def test_folders_and_globs_with_columns_in_differing_order(read, path):
    write("parts [a]/1.csv" if "*t" not in path else "parts [a]/1.txt", text(ROWS[:20]))
    write("parts [a]/.hidden.csv", "wrong")
    TYPED[20:].select(HEADER[::-1]).cast({"city": pl.Categorical, "area": pl.Float32}).write_parquet(
        "parts [a]/2.parquet"
    )
    TYPED.clear().write_parquet("parts [a]/3.parquet")
    assert read(None, path) == pytest.approx(ANSWER)


@pytest.mark.parametrize("separator", [";", ","])
def test_a_late_point_among_decimal_commas_is_not_taken_for_the_mark(fit, small_batches, separator):
    small_batches()
    lines = [f"x{separator}y", *(f'"{at},5"{separator}{2 * at}' for at in range(400))]
    assert estimates(fit(write("d.csv", "\n".join(lines)), load={"decimal": ","})) == pytest.approx(
        {"(Intercept)": -1, "x": 2}
    )
    path = write("d.csv", "\n".join([*lines, f"1.234{separator}2467"]))
    with pytest.raises(DataError, match=r'line 402, column "x": "1\.234"'):
        fit(path, load={"decimal": ","})
    assert estimates(fit(path, load={"decimal": ",", "thousands": "."}))["x"] == pytest.approx(2)


def test_a_row_group_too_large_to_hold_is_read_in_parts(read, monkeypatch):
    monkeypatch.setattr("lrpipe.memory.MOST_ROW_GROUP_PART_CELLS", 70)
    TYPED.write_parquet("d.parquet")
    assert read(None, "d.parquet") == pytest.approx(ANSWER)


def test_json_lines_keeps_a_stray_type_and_counts_blank_lines(fit):
    with pytest.raises(DataError, match='line 4, column "x": "two" is not a number'):
        fit(write("d.jsonl", '{"x": 1, "y": 1}\n\n{"y": 2, "x": 2.5}\n{"x": "two", "y": 3}\n'))


def test_json_lines_as_python_writes_them(fit):
    path = write("d.jsonl", '{"x": 1, "y": 2}\n{"x": NaN, "y": 4}\n{"x": 3, "y": 6}\n')
    assert estimates(fit(path, features={"x": {"missing": "mean"}}))["x"] == pytest.approx(2)


def test_text_that_holds_numbers_in_a_typed_file_must_be_declared(fit):
    data = pl.DataFrame({"zip": ["10001", "10003"] * 3, "y": [1, 5] * 3})
    with pytest.raises(DataError, match=r"features\.zip\.type: numeric, or categorical"):
        fit(data)
    assert estimates(fit(data, features={"zip": {"type": "numeric"}}))["zip"] == pytest.approx(2)
    assert estimates(fit(data, features={"zip": {"type": "categorical"}}))["zip=10003"] == pytest.approx(4)


def workbook(rows, sheets=("data",)):
    with xlsxwriter.Workbook("d.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        book.add_worksheet("About").write(0, 0, "Notes on x and y")
        for name in sheets:
            sheet = book.add_worksheet(name)
            sheet.write(0, 0, "A title")
            for at, row in enumerate(rows, 2):
                sheet.write_row(at, 1, row)
    return "d.xlsx"


def test_a_workbook_keeps_every_digit_and_its_row_numbers(fit):
    rows = [
        ["x", "d", "y"],
        *([k * 1.23456789012e-9, datetime(2020, 1, k**2), k] for k in (1, 2, 4)),
        [],
        ["NA", datetime(2020, 1, 3), 7 / 3],
    ]
    assert estimates(fit(workbook(rows), features={"x": {"missing": "mean"}}))["x"] == pytest.approx(
        1e9 / 1.23456789012, rel=1e-12
    )
    with pytest.raises(DataError, match='row 209, column "x": "12O5"'):
        fit(workbook([*rows, *rows[1:2] * 200, ["12O5", None, 1]]), features={"x": {"missing": "mean"}})


def test_two_sheets_with_the_columns_need_a_choice(fit):
    path = workbook([["x", "y"], [1, 2], [2, 4]], ("2020", "2021"))
    with pytest.raises(DataError, match=r"load\.sheet"):
        fit(path)
    assert estimates(fit(path, load={"sheet": 2021}))["x"] == pytest.approx(2)


@pytest.mark.parametrize("before", [0, 300])
def test_a_line_over_the_limit_is_refused(fit, before):
    path = write("d.csv", "x,y\n" + "1,2\n" * before + "3" * 40_000_000 + ",4\n")
    with pytest.raises(DataError, match="a line over the limit of 8,000,000 bytes"):
        fit(path)


def test_input_that_changes_between_passes(fit, monkeypatch):
    from lrpipe import pipeline

    original = pipeline.fit
    monkeypatch.setattr(pipeline, "fit", lambda *arguments: write("d.csv", text(ROWS[:30])) and original(*arguments))
    with pytest.raises(DataError, match=r"d\.csv changed"):
        fit(write("d.csv", CLEAN))


CELLS = st.sampled_from(
    [
        "",
        " ",
        "0",
        "1",
        "2",
        "3.5",
        "-7",
        "1e308",
        "1e-320",
        "nan",
        "inf",
        "NA",
        "a",
        "A",
        "b",
        "true",
        '"',
        '"a,b"',
        "1,5",
        "2020-01-01",
        "1/2/2020",
        "$4",
        "\0",
        "é",
        "x",
        "y",
    ]
)
NUMBERS = st.sampled_from(["0", "1", "2", "3.5", "-7", "100", "1e100", "1e-9"])
LINES = st.one_of(
    st.lists(CELLS, max_size=4), *[st.tuples(CELLS, NUMBERS, NUMBERS)] * 2, *[st.tuples(NUMBERS, NUMBERS, NUMBERS)] * 6
)


HEADERS = st.sampled_from(["x,z,y"] * 6 + ["x,y", "y", "x,x,y", ",z,y", "x,X,y"])
MODELS = st.sampled_from(
    [
        {},
        {"model": "huber"},
        {"solver": "gd", "max_iter": 300},
        {"model": "lasso"},
        {"by": "x"},
        {"intercept": False},
        {"weights": "z"},
    ]
)


def test_no_small_csv_ends_in_a_traceback_and_some_are_fitted(fit):
    fitted = []

    @settings(max_examples=250)
    @given(HEADERS, st.lists(LINES, max_size=9), st.sampled_from(",,,;\t"), MODELS, st.sampled_from([0, 0.3]))
    def check(header, lines, separator, model, test):
        path = write("d.csv", "\n".join([header.replace(",", separator), *map(separator.join, lines)]))
        try:
            result = fit(path, fit=model, split={"test": test}, validate={"on_failure": "drop", "max_dropped": 1})
        except LrpipeError as error:
            assert error.exit_code in (2, 3, 4)
        else:
            counts = [result.metrics[f"rows_{fate}"] for fate in ("dropped", "train", "test")]
            assert sum(counts) == result.metrics["rows_read"]
            fitted.append(lines)

    check()
    assert fitted


def test_stored_numbers_are_not_read_as_if_typed_with_a_decimal_comma(fit):
    rows = [[1.125, 2.25], [950.125, 1900.25], [3.5, 7.0]]
    pl.DataFrame(rows, ["x", "y"], orient="row").write_ndjson("d.jsonl")
    for path in (workbook([["x", "y"], *rows]), "d.jsonl"):
        assert estimates(fit(path, load={"thousands": "."}))["x"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("ending", "sections"), [("Total,9,41\nMean,2,4.1\n", {}), ("Total,9,40.8\n", {"load": {"where": "x > 1"}})]
)
def test_a_row_of_totals_is_noticed_when_rounded_followed_or_filtered_around(fit, ending, sections):
    path = write("d.csv", "name,x,y\n" + "a,1,3.6\nb,2,4.56\n" * 5 + ending)
    with pytest.raises(DataError, match=r"line 12.*row of totals"):
        fit(path, features=["x"], **sections)
    assert fit(path, features=["x"], load={"where": "name in ('a', 'b')"}).metrics["rows_train"] == 10


def test_placeholders_do_not_outvote_numbers(fit):
    with pytest.raises(DataError, match='"-" is not a number'):
        fit(write("d.csv", "x,y\n-,1\n-,2\n-,3\n4,4\n5,5\n"))
