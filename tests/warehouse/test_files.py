"""Files as people save them give the numbers of a clean one, or a message that names the cause."""

from datetime import date, datetime

import pandas as pd
import pytest

from ducknorm import InputError
from ducknorm.config import yaml_text
from ducknorm.config.load import load_text
from ducknorm.steps.open_source import open_source, read_only

CLEAN = "zip,country,x,n\n01234,NA,1.5,1\n99999,DE,,2\n00001,FR,-1234.25,3\n"
ROWS = [("01234", "NA", 1.5, 1), ("99999", "DE", None, 2), ("00001", "FR", -1234.25, 3)]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(folder, content, name="data.csv", options=None, **settings):
    if content is not None:
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    settings["source"] = {"file": name, "options": options or {}}
    settings["output"] = {"file": "out/o.parquet"}
    config = load_text(yaml_text.dump(settings), folder / "p.yaml", "p.yaml")
    with read_only(config) as warehouse:
        snapshot = open_source(warehouse, config).snapshot
        return list(snapshot.types), warehouse.connection.sql(
            f"FROM {snapshot.relation}"
        ).fetchall()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1234,25", "1.234,25"),
        CLEAN.replace("-1234.25", '"-1,234.25"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        "Sales report\n\n" + CLEAN,
        "Sales report;;;\nExported;today;;\n;;;\n" + EUROPEAN,
        CLEAN.replace("\n9", "\n\n,,,\n9") + "\n\n",
        CLEAN.replace(",,", ",NA,"),
        CLEAN.replace(",,", ",#N/A,"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",1.5,", ", 1.5 ,").replace(",x,", ", x,"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", "\r\n").replace("\r", "", 1),
        "  zip country        x n\n01234      NA      1.5 1\n99999      DE       NA 2\n"
        '00001    "FR" -1234.25 3\n',
    ],
)
def test_untidy_csv_reads_as_the_clean_file_does(tmp_path, content):
    assert read(tmp_path, content) == (["zip", "country", "x", "n"], ROWS)


@pytest.mark.parametrize(
    ("name", "row", "header"),
    [("data.csv", "{},a\n", "x,y\n"), ("data.jsonl", '{{"x": {}, "y": "a"}}\n', "")],
)
def test_a_decimal_on_the_last_row_is_not_rounded(tmp_path, name, row, header):
    _, rows = read(
        tmp_path,
        header + row.format(1) * 50_000 + row.format("NA" if header else '"NA"') + row.format(1.7),
        name,
    )
    assert len(rows) == 50_002 and rows[-2:] == [(None, "a"), (1.7, "a")]


@pytest.mark.parametrize(
    ("content", "message", "options", "first"),
    [
        (
            "a;b\n1,234;x\n2,500;y\n",
            "'1,234' could be a decimal or .*decimal_separator",
            {"decimal_separator": ","},
            (1.234, "x"),
        ),
        ("a;b\n1.234;x\n2.500;y\n", "decimal_separator", {"decimal_separator": ","}, (1234, "x")),
        ("a,b\n1,é\n2,x\n".encode("latin-1"), "encoding", {"encoding": "latin-1"}, (1, "é")),
        ("a,b\n1,é\n2,x\n".encode("utf-16"), "encoding", {"encoding": "utf-16"}, (1, "é")),
        (
            "a,b\n?,x\n1,y\n2,z\n",
            r"column 'a' looks numeric.*'\?'.*nullstr",
            {"nullstr": "?"},
            (None, "x"),
        ),
        ("a,b\n$1,x\n€2,y\n", r"mixes units: \$ and €", {"types": {"a": "VARCHAR"}}, ("$1", "x")),
        (
            "a,b\n1,2\n3,4\nTotal\n",
            "data row 3, 'Total', has 1 of the 2 columns",
            {"null_padding": True, "nullstr": "Total"},
            (1, 2),
        ),
        ("1,2\n3,4\n", "looks like data.*header", {"header": False}, (1, 2)),
        ("a\n1,5\n2,5\n", "one cell fewer.*delim", {"delim": ";"}, (1.5,)),
        (
            "a,A\n1,2\n",
            "more than one column is named 'a'",
            {"header": True, "names": ["a", "b"]},
            (1, 2),
        ),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(
    tmp_path, content, message, options, first
):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
    assert read(tmp_path, content, options=options)[1][0] == first


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data.csv", "", "is empty"),
        ("data.csv", "a,b\n", "has no rows"),
        ("data.xlsx", "PK", "not named as Parquet"),
        ("none*.csv", None, "no file matches"),
        ("data.jsonl", '{"a": 1}\n{"a": \n', "source"),
        ("data.parquet", "junk", "source"),
        ("data.csv", "a,b\n" + "1,2\n" * 30_000 + "1,2,3\n", "30002"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_read_whole_is_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, name)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_glob_matches_columns_by_name_and_widens_types(tmp_path, kind):
    def write(name, **columns):
        getattr(pd.DataFrame(columns), f"to_{kind}")(tmp_path / f"{name}.{kind}", index=False)

    write("p[1]", x=[1], y=["a"])
    write("p[2]", y=["b"], x=[2.5])
    assert read(tmp_path, None, f"p*.{kind}") == (["x", "y"], [(1, "a"), (2.5, "b")])
    write("p[3]", x=[3])
    with pytest.raises(InputError, match="differ in the columns 'y'"):
        read(tmp_path, None, f"p*.{kind}")


def column(folder, cells, **settings):
    content = "n,x\n" + "".join(f'{9 - i},"{cell}"\n' for i, cell in enumerate(cells))
    return [row[1] for row in read(folder, content, **settings)[1]]


@pytest.mark.parametrize("keep", [[], ["x"]])
@pytest.mark.parametrize(
    "cells",
    [
        ["008.45", "250.10"],
        ["+4412", "+4413"],
        ["NA", "NA"],
        ["007", " 12"],
        ["01.02.2019", "03.04.2019"],
        ["14.03.19", "15.03.19"],
        ["1.2.3", "10.0.0.1"],
        ["2019-03-14T10:00:00+02:00", "2019-03-14T10:00:00+01:00"],
        ["2019-03-14 10:00:00.123456789", "2019-03-14 10:00:00"],
    ],
    ids=lambda cells: cells[0],
)
def test_what_a_type_would_change_stays_as_written(tmp_path, cells, keep):
    assert column(tmp_path, cells, keep=keep) == cells


@pytest.mark.parametrize(
    ("cells", "kept"),
    [
        (["1", "-2"], [1, -2]),
        (["1.5", "2", "NA"], [1.5, 2, None]),
        (["1.10", "1.1"], None),
        (["250", "250.0"], None),
        (["12E3", "1"], None),
        (["$5", "$6"], None),
        (["1,5", "2,5"], None),
        (["0.12345678901234567890123", "1"], None),
    ],
)
def test_a_kept_column_becomes_numbers_only_if_they_are_written_back_alike(tmp_path, cells, kept):
    assert column(tmp_path, cells, keep=["x"]) == (kept or cells)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,200.50", "-$3", "$-4", "($5.25)", "$ 6"], [1200.5, -3, -4, -5.25, 6]),
        (["1.200,50 €", "-3,5 €"], [1200.5, -3.5]),
        (["12.5%", "(3%)", "0"], [12.5, -3, 0]),
        (["(0.04)", "\u22120.5", "1.5-", "1e-3"], [-0.04, -0.5, -1.5, 0.001]),
        (["1,234,567", "12,34,567"], [1234567, 1234567]),
        (["14.03.2019", "01.02.2019", ""], [date(2019, 3, 14), date(2019, 2, 1), None]),
        (["3/14/2019", "1/2/2019"], [date(2019, 3, 14), date(2019, 1, 2)]),
        (["14 Mar 2019", "1 May 2019"], [date(2019, 3, 14), date(2019, 5, 1)]),
        (["14.03.2019 10:30"], [datetime(2019, 3, 14, 10, 30)]),
    ],
)
def test_numbers_and_dates_are_read_however_they_are_written(tmp_path, cells, values):
    assert column(tmp_path, cells) == values


def test_a_code_that_is_named_under_columns_is_a_measure(tmp_path):
    assert column(tmp_path, ["+1,5", "-02,5", "NA"], columns={"x": "zscore"}) == [1.5, -2.5, None]


def test_dateformat_settles_day_and_month(tmp_path):
    assert column(tmp_path, ["01/02/2019"], options={"dateformat": "%d/%m/%Y"}) == [
        date(2019, 2, 1)
    ]


@pytest.mark.parametrize("keep", [[], ["x"]])
def test_a_number_under_nullstr_is_matched_by_value(tmp_path, keep):
    cells = ["-200.0", "-200", "2.5"]
    assert column(tmp_path, cells, options={"nullstr": [-200]}, keep=keep) == [None, None, 2.5]


def test_percentages_among_plain_numbers_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"mixes units: % and none.*keep"):
        column(tmp_path, ["12%", "0.5"])
    assert column(tmp_path, ["12%", "0.5"], keep=["x"]) == ["12%", "0.5"]


TABLE = "k,x,y\n1,1.5,10\n2,2.5,20\n4,3.5,15\n7,4.5,40\n"
TABLE_ROWS = [(1, 1.5, 10), (2, 2.5, 20), (4, 3.5, 15), (7, 4.5, 40)]
HEADLESS = TABLE.partition("\n")[2]


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        (TABLE + "Total,12,85\n", "{footer: 1}"),
        (TABLE + ",12,85\n\n", "{footer: 1}"),
        (TABLE.replace(",", ";").replace(".", ",") + "Razem;12,0;85\n", "{footer: 1}"),
        (TABLE + "Total,12,85\n\nSource: us\n", "{footer: 2}"),
        (TABLE.replace("y\n", "y\n,[m],kg\n"), "{skip_after_header: 1}"),
        (TABLE.replace("k,", ""), "{row_names: true}"),
        (TABLE.replace(",y", ""), "{row_names: false}"),
        (HEADLESS, "{header: false}"),
        (HEADLESS.replace(",", "   "), "{header: false}"),
        ("2018,2019,2020\n" + HEADLESS, "{header: true}"),
        ("Report\n\n2018,2019,2020\n" + HEADLESS, "{header: true}"),
        ("My title\nk  x y\n" + HEADLESS.replace(",", "  ") + "\n", None),
    ],
    ids=range(12),
)
def test_the_option_that_a_refusal_gives_reads_every_row(tmp_path, content, remedy):
    options = {}
    if remedy:
        with pytest.raises(InputError) as refusal:
            read(tmp_path, content)
        assert remedy in str(refusal.value)
        options = yaml_text.parse(remedy, "remedy")[0]
    assert read(tmp_path, content, options=options)[1] == TABLE_ROWS


@pytest.mark.parametrize("option", ["footer", "skip_after_header"])
def test_a_count_of_margin_rows_never_drops_data(tmp_path, option):
    with pytest.raises(InputError, match=f"{option} would drop .* looks like data"):
        read(tmp_path, TABLE, options={option: 1})


@pytest.mark.parametrize("ending", ["", "Mean,3,21\n", "Mean,3,21\n\nSource: us\n"])
def test_a_footer_named_by_its_first_cell_is_dropped_where_it_is(tmp_path, ending):
    assert read(tmp_path, TABLE + ending, options={"footer": "Mean"})[1] == TABLE_ROWS


def test_iso_dates_may_stand_among_those_of_another_spelling(tmp_path):
    days = column(tmp_path, ["1973-05-01", "01.09.1973", "30.09.1973"])
    assert days == [date(1973, 5, 1), date(1973, 9, 1), date(1973, 9, 30)]
    moments = column(tmp_path, ["1973-05-01 06:30", "30.09.1973"])
    assert moments == [datetime(1973, 5, 1, 6, 30), datetime(1973, 9, 30)]


def test_two_decimal_separators_in_a_column_are_named_as_the_cause(tmp_path):
    with pytest.raises(InputError, match=r"'6,9', whose decimal separator is not '\.'"):
        column(tmp_path, ["1.5", "2.5", "6,9"])


def test_a_row_that_looks_like_a_margin_can_be_declared_data(tmp_path):
    assert len(read(tmp_path, TABLE + "14,12,85\n", options={"footer": 0})[1]) == 5
    content = TABLE.replace("y\n", "y\nx,x,x\n")
    assert len(read(tmp_path, content, options={"skip_after_header": 0, "nullstr": "x"})[1]) == 5


@pytest.mark.parametrize("delim", [",", " "])
def test_the_row_names_that_r_writes_are_a_column(tmp_path, delim):
    content = '"x","y"\n"Mazda RX4",21,6\n"Valiant",18.1,4\n'.replace(",", delim)
    assert read(tmp_path, content) == (
        ["column0", "x", "y"],
        [("Mazda RX4", 21, 6), ("Valiant", 18.1, 4)],
    )


def test_a_space_as_delim_keeps_empty_cells_but_not_padding(tmp_path):
    options = {"delim": " "}
    assert read(tmp_path, "a b c\n1  3\n4 5 6\n", options=options)[1] == [(1, None, 3), (4, 5, 6)]
    assert read(tmp_path, " a   b\n 1  20\n10   2\n", options=options)[1] == [(1, 20), (10, 2)]


@pytest.mark.parametrize("content", ['a,b\r\n1,x\n2,"y\n3,z\n', 'a,b\n1,x\n"2,y\n3,z\n'])
def test_an_unclosed_quote_loses_no_rows_silently(tmp_path, content):
    with pytest.raises(InputError, match="unclosed quote"):
        read(tmp_path, content)


def test_a_quoted_cell_keeps_its_line_ends(tmp_path):
    assert column(tmp_path, ["a\r\nb", "c\n\nd"]) == ["a\r\nb", "c\n\nd"]


def test_json_keeps_what_a_guessed_type_would_change(tmp_path):
    line = '{{"x": {}, "a": "01-02-03", "b": "2019-03-14T10:00:00+02:00", "c": "14 Mar 2019"}}\n'
    content = "".join(map(line.format, ['"?"', 1, 2.5]))
    with pytest.raises(InputError, match="nullstr"):
        read(tmp_path, content, "a.jsonl")
    _, rows = read(tmp_path, content, "a.jsonl", {"nullstr": ["?"]})
    assert rows[0] == (None, "01-02-03", "2019-03-14T10:00:00+02:00", date(2019, 3, 14))
    assert [row[0] for row in rows] == [None, 1, 2.5]
