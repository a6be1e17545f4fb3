"""Totals, merged cells, footers, accounting numbers and dates, as people save them."""

import zipfile
from datetime import date

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from pytest import approx

import lrpipe
from lrpipe import DataError
from tests.support import cli, estimates, finding, write

random = np.random.default_rng(0)
X = random.integers(5, 60, 24)
Y = (3 + 1.9 * X + random.normal(size=24)).round(2)
SLOPE = np.polyfit(X, Y, 1)[0]
DATA = [("North" if at < 12 else "South", int(x), float(y)) for at, (x, y) in enumerate(zip(X, Y, strict=True))]
NORTH, SOUTH = DATA[:12], DATA[12:]


def total(label, rows):
    return label, sum(row[1] for row in rows), round(sum(row[2] for row in rows), 2)


def table(rows):
    return pl.DataFrame(rows, ["region", "x", "y"], orient="row")


PIVOT = [*NORTH, total("North Total", NORTH), *SOUTH, total("South Total", SOUTH), total("Grand Total", DATA)]
WITH_TOTALS = {
    "subtotals and a grand total": PIVOT,
    "subtotals alone": PIVOT[:-1],
    "sorted by size": sorted(PIVOT, key=lambda row: -row[2]),
    "subtotals, sorted": sorted(PIVOT[:-1], key=lambda row: row[1]),
    "on top": [total("Total", DATA), *DATA],
    "above each group": [total("North", NORTH), *NORTH, total("South", SOUTH), *SOUTH, total("Grand Total", DATA)],
    "with no label": [*NORTH, total(None, NORTH), *SOUTH, total(None, SOUTH), total(None, DATA)],
    "in another language, in the middle": [*NORTH, total("Yhteensä", DATA), *SOUTH],
    "of the features, with the target's mean": [*DATA, ("Total", int(X.sum()), Y.mean())],
    "followed by a mean": [*DATA, total("Total", DATA), ("Mean", 30, Y.mean())],
    "in a block at the end": [*DATA, total("N", DATA[::2]), total("S", DATA[1::2]), total("Country", DATA)],
    "of pairs": [row for at in range(0, 24, 2) for row in (*DATA[at : at + 2], total("Both", DATA[at : at + 2]))],
    "among statistics": [*DATA, ("Count", 24, 24), total("Sum", DATA), ("Std Dev", 16, 30.5)],
    "with an underscore": [*NORTH, total("north_total", NORTH), *SOUTH],
    "out of date": [*DATA, total("TOTAL:", DATA[2:])],
}


@pytest.mark.parametrize("suffix", ["csv", "excel", "parquet"])
@pytest.mark.parametrize("form", WITH_TOTALS)
def test_totals_anywhere_are_refused_with_a_setting_that_then_works(fit, form, suffix):
    rows, path = WITH_TOTALS[form], f"d.{suffix.replace('excel', 'xlsx')}"
    getattr(table(rows), f"write_{suffix}")(path)
    first = next(at for at, row in enumerate(rows, 1 if suffix == "parquet" else 2) if row not in DATA)
    with pytest.raises(DataError, match=rf"(line|row) {first}: .*row of totals.*\n.*load\.totals: drop"):
        fit(path, features=["x"])
    result = fit(path, features=["x"], load={"totals": "drop"})
    assert (estimates(result)["x"], result.metrics["rows_filtered"]) == (approx(SLOPE), len(rows) - 24)
    assert fit(path, features=["x"], load={"totals": "keep"}).metrics["rows_train"] == len(rows)


def test_totals_are_found_in_a_large_file(fit):
    rows = [(f"r{at // 500}", at % 97, 3.25 + 2 * (at % 97)) for at in range(60_000)]
    groups = [rows[at : at + 500] for at in range(0, 60_000, 500)]
    subtotalled = [row for group in groups for row in (*group, total("Subtotal", group))]
    for found in (
        subtotalled,
        sorted([*subtotalled, total("Total", rows)], key=lambda row: row[2]),
        [*rows, total("", rows)],
    ):
        result = fit(write("d.csv", table(found).write_csv()), features=["x"], load={"totals": "drop"})
        assert (result.metrics["rows_train"], estimates(result)["x"]) == (60_000, approx(2))


def test_a_total_that_fails_validation_is_still_named_as_one(fit):
    path = write("d.csv", "x,y\n" + "".join(f"{x},{y}\n" for _, x, y in DATA) + f"Total,{Y.sum():.2f}\n")
    with pytest.raises(DataError, match=r"line 26: .* row of totals"):
        fit(path)
    assert estimates(fit(path, validate={"on_failure": "drop"}))["x"] == approx(SLOPE)


@pytest.mark.parametrize(
    "y", [[1, 1, 1, 3], [100, 100, 100, 300], [2**power for power in range(30)], [0, 0, 0, 0], [1, 2, 3] * 40]
)
def test_a_sum_by_chance_is_data(fit, y):
    rows = pl.DataFrame({"x": range(len(y)), "y": y})
    assert fit(write("d.csv", rows.write_csv())).metrics["rows_train"] == len(y)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_many_small_files_of_counts_are_data(fit, suffix):
    counts = np.random.default_rng(1).negative_binomial(1, 0.2, (300, 7))
    assert (counts[:, -1] == counts[:, :-1].sum(axis=1)).any()
    for number, each in enumerate(counts):
        getattr(pl.DataFrame({"x": range(7), "y": each}), f"write_{suffix}")(write(f"t/{number}.{suffix}", ""))
    assert fit("t").metrics["rows_train"] == 2100


@pytest.mark.parametrize("seed", range(10))
def test_a_company_named_total_is_data(fit, seed):
    chance = np.random.default_rng(seed)
    rows = {
        "brand": chance.choice(["Total", "Shell", "BP", "Esso"], 40),
        "x": chance.integers(0, 2, 40),
        "y": chance.poisson(3, 40),
    }
    assert fit(rows).metrics["rows_train"] == 40


@pytest.mark.parametrize("closing", [False, True])
def test_large_rows_with_total_in_their_label_are_data(fit, closing):
    rows = [("Total loss", x, y * 8) if at % 6 == 0 else ("Max Repair", x, y) for at, (_, x, y) in enumerate(DATA)]
    path = write("d.csv", table([*rows, total("Grand Total", rows)] if closing else rows).write_csv())
    assert fit(path, load={"totals": "drop"}).metrics["rows_train"] == 24


def test_a_total_is_found_across_files_behind_a_formula_and_as_a_mean(fit):
    for name, rows in (("a", NORTH), ("b", [*SOUTH, total(None, DATA)])):
        write(f"t/{name}.csv", table(rows).write_csv())
    write("mean.csv", table([*DATA, ("Average", None, Y.mean())]).write_csv())
    for path in ("t", "mean.csv"):
        result = fit(path, load={"totals": "drop", "derive": {"l": "ln(y)"}}, target="l", features=["x"])
        assert estimates(result)["x"] == approx(np.polyfit(X, np.log(Y), 1)[0])


def test_a_footer_that_only_one_file_has_takes_no_row_from_the_others(fit):
    write("t/a.csv", table(NORTH).write_csv() + "Source: the office\n")
    write("t/b.csv", table(SOUTH).write_csv())
    assert fit("t", load={"skip_footer": 1}).metrics["rows_train"] == 24


def test_a_cell_that_is_merged_down_belongs_to_each_of_its_rows(fit):
    with xlsxwriter.Workbook("d.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range(1, 1, 1, 3, "Sales by region")
        sheet.write_row(2, 1, ["region", "x", "y"])
        for top, region, effect in ((3, "North", 0), (15, "South", 5)):
            sheet.merge_range(top, 1, top + 11, 1, region)
            for at in range(12):
                sheet.write_row(top + at, 2, [at, 3 + 2 * at + effect])
    assert estimates(fit("d.xlsx")) == approx({"(Intercept)": 3, "region=South": 5, "x": 2})
    with xlsxwriter.Workbook("d.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", 1, 2, 3, 4])
        sheet.write_column(0, 1, ["y", 2, 4])
        sheet.merge_range(3, 1, 4, 1, 14, book.add_format())
    with pytest.raises(DataError, match='row 5, column "y": the value is missing'):
        fit("d.xlsx")


def test_tiny_numbers_beside_a_stray_word_keep_their_values(fit):
    with xlsxwriter.Workbook("d.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["x", "y"], *([k * 1.1e-12, k] for k in range(1, 30)), ["n.a.", 7], ["tbc", 7]]):
            sheet.write_row(at, 0, row)
    result = fit("d.xlsx", validate={"on_failure": "drop", "max_dropped": 1})
    assert (estimates(result)["x"], result.rejected["line"].to_list()) == (approx(1e12 / 1.1), [31, 32])


def test_a_point_in_a_workbooks_text_is_refused_until_its_meaning_is_set(fit):
    with xlsxwriter.Workbook("d.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["x", "y"], [1, "800"], [2, "1.300"], [3, "1.800"], [4, "2.300"]]):
            sheet.write_row(at, 0, row)
    with pytest.raises(DataError, match="could mark decimals or thousands"):
        fit("d.xlsx")
    assert estimates(fit("d.xlsx", load={"thousands": "."}))["x"] == approx(500)


def test_a_hidden_sheet_and_errors_on_another_are_ignored(fit):
    with xlsxwriter.Workbook("plain.xlsx") as book:
        book.add_worksheet("Notes").write_formula(0, 0, "=1/0", None, "#DIV/0!")
        for name, slope in (("Old", 9), ("Data", 2)):
            sheet = book.add_worksheet(name)
            for at, row in enumerate([["x", "y"], *([k, slope * k] for k in (1, 2, 4))]):
                sheet.write_row(at, 0, row)
        book.get_worksheet_by_name("Old").hide()
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile("d.xlsx", "w") as spilt:
        for name in plain.namelist():
            spilt.writestr(name, plain.read(name).replace(b"#DIV/0!", b"#SPILL!"))
    assert estimates(fit("d.xlsx"))["x"] == approx(2)
    assert estimates(fit("d.xlsx", load={"sheet": "Old"}))["x"] == approx(9)


@pytest.mark.parametrize(
    ("loss", "zero", "load"),
    [
        ("($4,533.75)", "$-", {"currency": "$", "thousands": ","}),
        (" $ (4,533.75)", " $ -   ", {"currency": "$", "thousands": ","}),
        ("(4533.75)", "-", {}),
        ("4.533,75-", "–", {"thousands": ".", "decimal": ","}),
        ("(4533.75 €)", "- €", {"currency": "€"}),
    ],
)
def test_accounting_numbers(fit, loss, zero, load):
    path = write("d.csv", f"x;y\n-4533;{loss}\n0;{zero}\n6044;6045\n12088;12090\n")
    with pytest.raises(DataError, match=r"load\.accounting: true"):
        fit(path, validate={"on_failure": "drop", "max_dropped": 1}, load=load)
    assert estimates(fit(path, load=load | {"accounting": True})) == approx(
        {"(Intercept)": 0, "x": 4533.75 / 4533}, abs=1e-8
    )


def test_a_dash_that_is_listed_as_missing_is_not_zero(fit):
    path = write("d.csv", "x,y\n(1),-2\n-,2\n3,6\n")
    load = {"accounting": True, "null_values": "-"}
    assert estimates(fit(path, load=load, features={"x": {"missing": "mean"}})) == approx({"(Intercept)": 0, "x": 2})


BODY = [[region, x, y] for region, x, y in DATA]
LAYOUTS = {
    "a note": ([*BODY, [], ["Source: the sales office"]], {"skip_footer": 1}),
    "two notes": ([*BODY, [], ["Source: ONS", "2020"], [], ["Revised in May"], []], {"skip_footer": 3}),
    "two rows of labels": ([["Region", "Floor area", "Price"], ["", "m²", "EUR"], *BODY], {"units_row": 2}),
}


@pytest.mark.parametrize("form", ["csv", "padded csv", "xlsx"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_around_the_table_are_refused_with_the_setting_that_then_works(fit, small_batches, layout, form):
    small_batches()
    (rows, load), path = LAYOUTS[layout], f"d.{form.split()[-1]}"
    rows = [["region", "x", "y"], *rows]
    if form == "xlsx":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    else:
        padded = [[*row, "", "", ""][:3] for row in rows] if "padded" in form else rows
        write(path, "".join(",".join(map(str, row)) + "\r\n" for row in padded))
    ((key, count),) = load.items()
    with pytest.raises(DataError, match=rf"load\.{key}: {count}\b"):
        fit(path, features=["x"])
    result = fit(path, features=["x"], load=load)
    assert (result.metrics["rows_read"], estimates(result)["x"]) == (24, approx(SLOPE))
    assert (
        "Scored 24 of 24"
        in cli("predict", result.folder, write("new.csv", table(DATA).write_csv()), "--out", "o.csv").stdout
    )


@pytest.mark.parametrize(("separator", "quote"), [(" ", '"'), ("\t", '"'), (",", '"'), ("\t", "")])
def test_the_row_names_of_rs_write_table_are_passed_over(fit, separator, quote):
    lines = [[f"{quote}{name}{quote}" for name in ("region", "x", "y")]]
    lines += [[f"{quote}{at}{quote}", f"{quote}{region}{quote}", x, y] for at, (region, x, y) in enumerate(DATA, 1)]
    path = write("d.txt", "".join(separator.join(map(str, line)) + "\n" for line in lines))
    assert estimates(fit(path)) == approx(estimates(fit(table(DATA))))


def test_decimal_commas_in_a_comma_separated_file_are_not_row_names(fit):
    with pytest.raises(DataError, match="Put quotes around"):
        fit(write("d.csv", "x,y\n" + "".join(f"{at},5,{2 * at + 1}\n" for at in range(1, 20))))


QUARTERS = [date(2015 + at // 4, 1 + 3 * (at % 4), 1) for at in range(24)]


@pytest.mark.parametrize(
    "form",
    [
        "{:%Y-%m}",
        "{:%B %Y}",
        "{:%b-%Y}",
        "{:%m/%Y}",
        "{:%YM%m}",
        "{:%Y}Q{}",
        "Q{1} {0:%Y}",
        "{:%-d %b %Y}",
        "{:%d-%b-%Y 00:00}",
        "{:%B %-dst, %Y}",
        "{:%Y %b}",
        "{:%Y.%m.%d}",
        "{:%Y/%m/%d 00:00}",
        "{:%Y-%m-%d 00:00:00 UTC}",
    ],
)
def test_a_date_that_has_one_meaning_needs_no_setting(fit, form):
    spelt = [form.format(day, day.month // 3 + 1) for day in QUARTERS]
    rows = pl.DataFrame({"d": spelt, "y": [2 * (day - date(1970, 1, 1)).days for day in QUARTERS]})
    for data in (rows, write("d.csv", rows.write_csv())):
        assert estimates(fit(data)) == approx({"(Intercept)": 0, "d": 2}, abs=1e-6)


def test_seasons_and_months_that_the_config_treats_as_levels_are_not_dates(fit):
    seasons = {"d": ["2009-10", "2010-11"] * 3, "y": [1, 5] * 3}
    assert estimates(fit(seasons))["d=2010-11"] == approx(4)
    months = {"d": ["2020-01", "2020-02"] * 3, "y": [1, 5] * 3}
    for options in ({"type": "categorical"}, {"min_count": 2}):
        assert estimates(fit(months, features={"d": options}))["d=2020-02"] == approx(4)


def test_two_digit_years_need_their_century_unless_none_is_in_the_future(fit):
    def path(years):
        return write(
            "d.csv", "d,y\n" + "".join(f"15/03/{year % 100:02},{date(year, 3, 15).toordinal()}\n" for year in years)
        )

    load = {"date_format": "%d/%m/%y"}
    for settings in ({}, load):
        with pytest.raises(DataError, match=r"load\.first_year"):
            fit(path(range(1960, 1984)), load=settings, validate={"on_failure": "drop", "max_dropped": 1})
    result = fit(path(range(1960, 2010)), load=load | {"first_year": 1950})
    assert estimates(result)["d"] == approx(1)
    assert result.model.predict({"d": "01/01/49"})["prediction"][0] == approx(date(2049, 1, 1).toordinal())
    assert estimates(fit(path(range(1985, 2020)), load=load))["d"] == approx(1)


@pytest.mark.parametrize("slip", ["Attchd.", "Attch", "Atchd", "Att-chd"])
def test_a_level_that_looks_like_a_slip_is_named_with_the_usual_one(fit, slip):
    levels = ["Attchd", "Detchd"] * 200 + [slip]
    text = finding(fit({"garage": levels, "y": np.arange(401) % 7}), "similar_levels")
    assert f'"{slip}" (1 row) beside "Attchd" (200)' in text


def test_levels_that_merely_differ_a_little_are_not_slips(fit):
    levels = ["A", "A+", "A-", "North", "Forth", "store_11", "1.1", "11", "-11"] * 40 + ["store_12", "B"]
    assert not finding(fit({"g": levels, "y": np.arange(362) % 7}), "similar_levels")


@pytest.mark.parametrize(("name", "code"), [("x", -999), ("x", 9999), ("y", -9999), ("x", -99.9)])
def test_a_placeholder_is_named_and_no_curve_is_advised(fit, name, code):
    rows = table(DATA * 5).drop("region").cast(pl.Float64)
    rows = rows.with_columns(rows[name].clone().scatter(range(0, 120, 12), code))
    result = fit(rows)
    assert [each.name for each in result.findings] == ["placeholder"]
    assert f"load.null_values: [{code}]" in finding(result, "placeholder")


def test_a_price_of_999_among_others_is_no_placeholder(fit):
    assert not finding(fit({"x": [199, 299, 499, 699, 799, 899, 999], "y": range(7)}), "placeholder")


def test_init_keeps_a_price_index_and_drafts_a_name_with_a_line_break():
    rows = table(DATA).select(pl.col("x").alias("floor\narea"), "y", price_index=100 + pl.int_range(24) ** 2)
    result = lrpipe.run(
        write("c.yaml", cli("init", write("d.csv", rows.write_csv()), "--target", "y").stdout), track=False
    )
    assert list(result.config.features) == ["floor\narea", "price_index"]


def test_init_drafts_the_setting_for_totals():
    draft = cli("init", write("d.csv", table(PIVOT).write_csv()), "--target", "y").stdout
    assert lrpipe.run(write("c.yaml", draft), track=False).metrics["rows_filtered"] == 3
    assert "region: {}  # 2 levels" in draft


def test_init_says_when_it_keeps_no_feature():
    path = write("d.csv", "id,y\n" + "".join(f"{at},{at % 5}\n" for at in range(30)))
    write("d.csv", path.read_text().replace("\n", ",same\n"))
    assert "has no column that could be a feature" in cli("init", path, "--target", "y", code=3).stderr
