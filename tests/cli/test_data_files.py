import gzip
import io
import itertools

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnnprior.array_files import read_arrays
from bnnprior.cli.tables.learning import Lesson
from bnnprior.cli.tables.numeric import read_draws
from bnnprior.cli.tables.selection import Selection
from bnnprior.cli.tables.sources import open_source

VALUES = [[1.5, -2.0, 3.0], [0.25, 5.0, 6.0]]


def read_inputs(path, selection):
    source = open_source(path, selection)
    training = source.learn(Lesson())
    x, notes = source.inputs(training.encoding, training, "input")
    return np.asarray(x), " ".join(notes).strip()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """As draws are read: every cell must be a number."""
    path = tmp_path_factory.mktemp("data") / "X.CSV"

    def read(content, **selection):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_draws(path, Selection(**selection))[0].to_numpy().tolist()

    return read


FORMS = {
    "plain": "1.5,-2,3\n0.25,5,6",
    "header": "a,b,c\n1.5,-2,3\n0.25,5,6\n",
    "Windows": "\ufeffa,b,c\r\n1.5,-2,3\r\n0.25,5,6\r\n",
    "tabs": "a\tb\tc\n1.5\t-2\t3\n0.25\t5\t6\n",
    "spaces": "  1.5  -2 3\n0.25   5 6\n",
    "savetxt": "# a b c\n1.5e+00 -2e+00 3e+00\n2.5e-01 5e+00 6e+00\n",
    "decimal commas": "a;b;c\n1,5;-2;3\n0,25;5;6\n",
    "quoted and padded": '"a", "b", "c"\n"1.5", "−2" , 3\n0.25 , 5, 6\n',
    "title": "Run 3, 2026\n\na,b,c\n1.5,-2,3\n0.25,5,6\n",
    "padded title": "Results,,\n,,\na,b,c\n1.5,-2,3\n0.25,5,6\n",
    "empty rows": "\na,b,c\n\n1.5,-2,3\n,,\n0.25,5,6\n\n\n",
    "rows of blanks": "a,b,c\n1.5,-2,3\n\t\n0.25,5,6\n \t",
    "trailing separator": "a,b,c,\n1.5,-2,3,\n0.25,5,6,\n",
    "pandas index": ",a,b,c\n0,1.5,-2,3\n1,0.25,5,6\n",
    "pandas without names": ",0,1,2\n0,1.5,-2,3\n1,0.25,5,6\n",
    "numbered features": "0,1,target\n1.5,-2,3\n0.25,5,6\n",
    "R": '"a" "b" "c"\n"1" 1.5 -2 3\n"2" 0.25 5 6\n',
    "line break in a name": '"a\n(cm)",b,c\n1.5,-2,3\n0.25,5,6\n',
    "line breaks in names": 'a;"b\r\n\r\n# 2";"c\n""1"""\r\n1,5;-2;3\r\n0,25;5;6',
    "line break in a title": '"Run\nthree",,\na,b,c\n1.5,-2,3\n0.25,5,6\n',
    "line break in a label": ',a,b,c\n"x\n7,8,9",1.5,-2,3\n"y",0.25,5,6\n',
    "inches": 'a 5",b,c\n1.5,-2,3\n0.25,5,6\n',
    "old Mac": "a,b,c\r1.5,-2,3\r0.25,5,6\r",
    "CmdStan": "# seed = 1, 2, 3\n" * 300
    + 'a,b,c\n# Step size = "0.9\n'
    + "# 1.1, 0.9, 1.2\n" * 300
    + "1.5,-2,3\n0.25,5,6\n# \n#  Elapsed Time: 0.1 seconds\n",
    "row commented out": "#a b c\n1.5 -2 3\n#7 8 9\n  # why\n0.25 5 6\n",
    "labels with #": ",a,b,c\n#1,1.5,-2,3\nrun #2,0.25,5,6\n",
    "trailing separator on values": "a,b,c\n1.5,-2,3,\n0.25,5,6,\n",
    "trailing separator on one row": "a,b,c\n1.5,-2,3,,\n0.25,5,6\n",
    "trailing separator on names": "a,b,c,\n1.5,-2,3\n0.25,5,6\n",
    "trailing tab without names": "1.5\t-2\t3\t\n0.25\t5\t6\t\n",
    "last name missing": "a,b\n1.5,-2,3\n0.25,5,6\n",
    "truth as a name": "x,True,false\n1.5,-2,3\n0.25,5,6\n",
    "R with trailing separators": '"a","b","c"\n"1",1.5,-2,3,\n"2",0.25,5,6,\n',
    "bars and decimal commas": "a|b|c\n1,5|-2,0|3,0\n0,25|5,0|6,0\n",
    "bars in row labels": ",a,b,c\ngi|12|x,1.5,-2,3\ngi|13,0.25,5,6\n",
    "numbers in names": "x 1, x 2, x 3\n1.5, -2, 3\n0.25, 5, 6\n",
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_files_as_people_save_them(read, content, tmp_path):
    assert read(content) == VALUES
    (path := tmp_path / "x.csv").write_bytes(content.encode())
    assert read_inputs(path, Selection())[0].tolist() == VALUES


@given(st.integers(0, 2**32), st.sampled_from(",;\t|"), st.booleans(), st.booleans())
def test_what_pandas_writes_reads_back(read, seed, separator, index, comma):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=rng.integers(1, 5, 2)) * 10.0 ** rng.integers(-20, 20)
    table = pd.DataFrame(values).add_prefix("x")
    decimal = "," if comma and separator != "," and values.shape[1] > 1 else "."
    text = table.to_csv(sep=separator, index=index, decimal=decimal)
    np.testing.assert_allclose(read(text), values, rtol=1e-12)


@pytest.mark.parametrize(
    ("content", "message", "option", "expected"),
    [
        ("0,1,2\n4,5,6\n", "--header or --no-header", {"header": True}, [[4, 5, 6]]),
        ("0,1,2\n4,5,6\n", "--header or --no-header", {"header": False}, [[0, 1, 2], [4, 5, 6]]),
        ("1,5\n2,25\n", "decimal comma", {"decimal": ","}, [[1.5], [2.25]]),
        ("1,5\n2,25\n", "decimal comma", {"decimal": "."}, [[1, 5], [2, 25]]),
        ("1,5\n2\n", "decimal comma", {"separator": "none"}, [[1.5], [2]]),
        ("1,126.00\n2,340.50\n", "thousands", {"separator": "none"}, [[1126], [2340.5]]),
        ("1,126.00\n2,340.50\n", "thousands", {"separator": ","}, [[1, 126], [2, 340.5]]),
        ("1.126,00\n2.340,50\n", "thousands", {"separator": "none"}, [[1126], [2340.5]]),
        ("1 126.5\n2 340.5\n", "thousands", {"separator": "space"}, [[1, 126.5], [2, 340.5]]),
        ('a,b\n"1,234",5\n', "decimals or thousands", {"decimal": "."}, [[1234, 5]]),
        ("400.5,401.0,401.5\n.1,.3,.2\n", "--header", {"header": True}, [[0.1, 0.3, 0.2]]),
        ("a;b\n1.200;5\n950;6\n", "decimals or thousands", {"decimal": ","}, [[1200, 5], [950, 6]]),
        ("a;b\n1,234;5\n", "decimals or thousands", {"decimal": ","}, [[1.234, 5]]),
        ("a,b\n1,cat\n2,dog\n", "line 2, column 'b' holds 'cat'", {"columns": "A"}, [[1], [2]]),
        ("a,b\n1,2\n\nNaN,4\n", "line 4, column 'a' holds 'NaN'", {"rows": "0"}, [[1, 2]]),
        ("a,b,c\n1,2,3\n4,5\n", "line 3, column 'c' is empty", {"rows": ":1"}, [[1, 2, 3]]),
    ],
)
def test_doubt_names_the_cause_and_an_option_settles_it(read, content, message, option, expected):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **option) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "file is empty"),
        ("a,b\n", "no values under it"),
        ("1,oops,3\n4,5,6\n", "Line 1 .* values with a fault"),
        ("1.5,,3\n4,5,6\n", "line 1, column '1' is empty"),
        ("a,b\n1,2\n1,2\n3,4,5\n", "same columns in every row"),
        ("a;b\n1,5;1.25\n1,5;2\n", "line 2, column 'b' holds"),
        ("a,b,c\n1,2,3\n4,5", "middle of line 3, so it is truncated"),
        ('v\n1.5\n""\n2.5\n', "line 3, column 'v' is empty"),
        ("1,,3\n4,,6\n", "line 1, column '1' is empty"),
        ("a,b,c\nNA,NA,NA\n1,2,3\n", "line 2, column 'a' holds 'NA'"),
        ("v\nNA\n1.5\n", "line 2, column 'v' holds 'NA'"),
        ("a,b\nfoo,bar\n1,2\n", "line 2, column 'a' holds 'foo'"),
        ("a,b,c,d\nx,1,,\n1,2,3,4\n", "line 2, column 'a' holds 'x'"),
        ("400,410,420\n0.1,0.2,0.3\n", "--header or --no-header"),
        ("400.5,401.0\n0.1,0.2\n", "--header or --no-header"),
        ("400,5;532,1;633,0\n0,1;0,2;0,3\n", "--header or --no-header"),
        ("3999.6,3997.7,3995.8\n5210,3100,4890\n", "--header or --no-header"),
        ("sample,400.5,401.0,401.5\ns1,0.1,0.2,0.3\n", "--header or --no-header"),
        ("1.1,2,4,7,8,13,14,20\n3,9,4,1,15,2,6,8\n", "--header or --no-header"),
        ('"a\nb",c\n# note\n1,2\n3,x\n', "line 5, column 'c' holds 'x'"),
        ("a,b\n1,2\n#N/A,#N/A\n3,4\n", "line 3, column 'a' holds '#N/A'"),
        ("a,b\n1,2\n#DIV/0!,3\n", "line 3, column 'a' holds '#DIV/0!'"),
        ('a,b\n1,2\n"3,4\n5,6\n', "closed quotes"),
        ("a,b\n" + "1,2\n" * 300 + "3,4,5\n", "line 302 has more than 2 cells"),
        ("a\tb\n" + "1\t2\n" * 300 + "1,234\t4\n", "line 302, column 'a' holds '1,234'"),
        ("a,b\n1,126.00,3\n2,340.50,4\n", "thousands separators"),
        ("cost\nca. 1126.5\n9.5\n8.5\n7.5\n", "line 2, column 'cost' holds 'ca. 1126.5'"),
        ("# only this\n", "no row of cells"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0), "not text"),
    ],
)
def test_bad_files(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_picking_rows_and_columns(read, tmp_path):
    assert read(FORMS["header"], rows="-1,0", columns="c,:1") == [[6, 0.25], [3, 1.5]]
    np.save(tmp_path / "x.npy", VALUES)
    assert read_inputs(tmp_path / "x.npy", Selection("1", "1:"))[0].tolist() == [[5, 6]]


def test_skipped_rows_are_reported(tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n1,2\n,\n3,4\n\n")
    assert read_inputs(tmp_path / "x.csv", Selection())[1].endswith("were skipped: 1.")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n1.5,True\n2.5,False\n\n", [[1.5, 1], [2.5, 0]]),
        ("a;b\nTRUE;1,5\n;\nfalse ;2,5\n", [[1, 1.5], [0, 2.5]]),
        ("a,b\nTrue,False\n", [[1, 0]]),
        ("True,False\nFalse,False\n", [[1, 0], [0, 0]]),
        ("true,false\n1,2.5\n", [[1, 2.5]]),
        ("Run 3\n\nlayer 1\n1.5\n2\n", [[1.5], [2]]),
        ("1,5\n2\n3\n", [[1.5], [2], [3]]),
        (",a\n100,200\n101,300\n", [[200], [300]]),
        ('cost\n"1,126.00"\n987.5\n"2,000"\n', [[1126], [987.5], [2000]]),
        ("a;b\n1.126,5;2\n2.000;3,5\n", [[1126.5, 2], [2000, 3.5]]),
        ("cost\n987.5\n1,002,126.00\n", [[987.5], [1002126]]),
        ("a;b\n1,5;1.000\n", [[1.5, 1000]]),
        ("n,cost\n1,126.00\n2,340.50\n", [[1, 126], [2, 340.5]]),
        ("5.1,3.5,1.4,0.2\n4.9,3,1.4,0.2\n", [[5.1, 3.5, 1.4, 0.2], [4.9, 3, 1.4, 0.2]]),
        ("1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_truth_values_thousands_and_first_rows_that_are_values(read, content, expected):
    assert read(content) == expected


NAMES = st.text('ab1 ,;#"\n[]', max_size=6).map(lambda text: f"x{text}x")


@given(st.lists(NAMES, min_size=2, max_size=4), st.sampled_from(",;\t"), st.integers(0, 2**32))
def test_no_name_and_no_comment_costs_a_row(read, names, separator, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(5, len(names)))
    head = pd.DataFrame(columns=names).to_csv(sep=separator, index=False)
    rows = pd.DataFrame(values).to_csv(sep=separator, index=False, header=False).splitlines(True)
    between = rng.choice(["", "\n", "# 1, 2\n", '#"\n'], len(rows))
    text = head + "".join(itertools.chain(*zip(between, rows, strict=True)))
    np.testing.assert_allclose(read(text), values, rtol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("delimiter", [",", " "])
def test_the_papers_ten_thousand_features(read, delimiter):
    values = np.random.default_rng(0).normal(size=(2, 10_000))
    np.savetxt(file := io.BytesIO(), values, delimiter=delimiter)
    np.testing.assert_allclose(read(file.getvalue()), values, rtol=1e-12)


@pytest.mark.parametrize(
    "name", ["x.dat", "x.data", "x.csv.gz", "X.TSV.GZ", "x.txt.bz2", "x.csv.xz", "x.csv.zip"]
)
def test_other_suffixes_and_compression(name, tmp_path):
    pd.DataFrame(VALUES).to_csv(path := tmp_path / name)
    assert read_inputs(path, Selection())[0].tolist() == VALUES
    if name.count(".") == 2:
        path.write_bytes(path.read_bytes()[:-12])
        with pytest.raises(ValueError, match="truncated"):
            read_inputs(path, Selection())


def test_the_size_limit_holds_for_the_unpacked_text(tmp_path, monkeypatch):
    monkeypatch.setattr("bnnprior.cli.tables.text.LARGEST", 1000)
    (tmp_path / "x.csv.gz").write_bytes(gzip.compress(b"1.5\n" * 251))
    with pytest.raises(ValueError, match="unpacked"):
        read_inputs(tmp_path / "x.csv.gz", Selection())


def test_bfloat16_arrays(tmp_path):
    values = np.array(VALUES, ml_dtypes.bfloat16)
    np.save(tmp_path / "x.npy", values)
    np.savez(tmp_path / "x.npz", w=values)
    assert read_inputs(tmp_path / "x.npy", Selection())[0].tolist() == VALUES
    assert dict(read_arrays(tmp_path / "x.npz"))["w"].tolist() == VALUES


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ('"w[0,0]","w[0,1]",w', "W,w[0,1]"),
        ('"w[0, 0]","w[0, 1]",w', "2, w[0,1]"),
        ('a,"cost, net",b', "b,Cost, net"),
        ('a,"b\n(cm)",c', "c,b (cm)"),
        ("400,410,420", "420,410"),
    ],
)
def test_any_name_picks_its_column(read, header, columns):
    assert read(f"{header}\n1.5,-2,3\n", columns=columns, header=True) == [[3, -2]]


@pytest.mark.parametrize(
    ("name", "step"), [("Unnamed: 0", 5), ("ID", -3), ("user_id", 7), ("n", -1)]
)
def test_a_counter_among_draws_is_named_until_it_is_left_out(name, step, tmp_path):
    counter = [500 + step * i for i in range(12)]
    table = pd.DataFrame({name: counter, "grid": [1, 3, 3] * 4, "age": [20, 22, 21.5] * 4})
    table.to_csv(path := tmp_path / "x.csv", index=False)
    draws, note = read_draws(path, Selection())
    assert draws[name].tolist() == counter
    assert f"row counters, yet were read as data: {name!r}. " in note
    assert "counter" not in read_draws(path, Selection(columns="1:"))[1]
