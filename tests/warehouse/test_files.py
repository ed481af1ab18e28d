"""Files as people save them give the numbers of a clean one, or a message that names the cause."""

import pandas as pd
import pytest

from ducknorm import InputError
from ducknorm.config.load import load
from ducknorm.steps.open_source import open_source, read_only

CLEAN = "zip,country,x,n\n01234,NA,1.5,1\n99999,DE,,2\n00001,FR,-1234.25,3\n"
ROWS = [("01234", "NA", 1.5, 1), ("99999", "DE", None, 2), ("00001", "FR", -1234.25, 3)]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(project, content, name="data.csv", options=None, **settings):
    if content is not None:
        (project.folder / name).write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
    project.configure(
        database=None,
        source={"file": name, "options": options or {}},
        output={"file": "out/o.parquet"},
        **settings,
    )
    config = load(project.path)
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
    ],
)
def test_untidy_csv_reads_as_the_clean_file_does(fresh, content):
    assert read(fresh, content) == (["zip", "country", "x", "n"], ROWS)


@pytest.mark.parametrize(
    ("name", "row", "header"),
    [("data.csv", "{},a\n", "x,y\n"), ("data.jsonl", '{{"x": {}, "y": "a"}}\n', "")],
)
def test_a_decimal_on_the_last_row_is_not_rounded(fresh, name, row, header):
    _, rows = read(
        fresh,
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
        ("a,b\n$1,x\n$2,y\n", r"looks numeric.*'\$1'", {"types": {"a": "VARCHAR"}}, ("$1", "x")),
        (
            "a,b\n1,2\n3,4\nTotal\n",
            "data row 3, 'Total', has 1 of the 2 columns",
            {"null_padding": True, "nullstr": "Total"},
            (1, 2),
        ),
        ("1,2\n3,4\n", "looks like data.*header", {"header": False}, (1, 2)),
        ("a\n1,5\n2,5\n", "looks like data.*delim", {"delim": ";"}, (1.5,)),
        (
            "a,A\n1,2\n",
            "more than one column is named 'a'",
            {"header": True, "names": ["a", "b"]},
            (1, 2),
        ),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(
    fresh, content, message, options, first
):
    with pytest.raises(InputError, match=message):
        read(fresh, content)
    assert read(fresh, content, options=options)[1][0] == first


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
def test_a_file_that_cannot_be_read_whole_is_refused(fresh, name, content, message):
    with pytest.raises(InputError, match=message):
        read(fresh, content, name)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_glob_matches_columns_by_name_and_widens_types(fresh, kind):
    def write(name, **columns):
        getattr(pd.DataFrame(columns), f"to_{kind}")(fresh.folder / f"{name}.{kind}", index=False)

    write("p[1]", x=[1], y=["a"])
    write("p[2]", y=["b"], x=[2.5])
    assert read(fresh, None, f"p*.{kind}") == (["x", "y"], [(1, "a"), (2.5, "b")])
    write("p[3]", x=[3])
    with pytest.raises(InputError, match="differ in the columns 'y'"):
        read(fresh, None, f"p*.{kind}")
