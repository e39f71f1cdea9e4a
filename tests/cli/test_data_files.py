import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnnprior.cli.data_files import Selection, read_inputs

VALUES = [[1.5, -2.0, 3.0], [0.25, 5.0, 6.0]]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "X.CSV"

    def read(content, **selection):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_inputs(path, Selection(**selection))[0].tolist()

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
    "trailing separator": "a,b,c,\n1.5,-2,3,\n0.25,5,6,\n",
    "pandas index": ",a,b,c\n0,1.5,-2,3\n1,0.25,5,6\n",
    "pandas without names": ",0,1,2\n0,1.5,-2,3\n1,0.25,5,6\n",
    "numbered features": "0,1,target\n1.5,-2,3\n0.25,5,6\n",
    "R": '"a" "b" "c"\n"1" 1.5 -2 3\n"2" 0.25 5 6\n',
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_files_as_people_save_them(read, content):
    assert read(content) == VALUES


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
        ("a;b\n1,234;5\n", "decimals or thousands", {"decimal": ","}, [[1.234, 5]]),
        ("a,b\n1,cat\n2,dog\n", "line 2, column 'b' holds 'cat'", {"columns": "A"}, [[1], [2]]),
        ("a,b\n1,2\n\nNaN,4\n", "line 4, column 'a' holds 'NaN'", {"rows": "0"}, [[1, 2]]),
        ("a,b,c\n1,2,3\n4,5", "line 3, column 'c' is empty", {"rows": ":1"}, [[1, 2, 3]]),
    ],
)
def test_doubt_names_the_cause_and_an_option_settles_it(read, content, message, option, expected):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **option) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no row of numbers"),
        ("a,b\n", "no row of numbers"),
        ("1,oops,3\n4,5,6\n", "line 1 .* values with a fault"),
        ("1.5,,3\n4,5,6\n", "line 1, column '1' is empty"),
        ("a,b\n1,2\n1,2\n3,4,5\n", "same columns in every row"),
        ("a;b\n1,5;1.000\n", "line 2, column 'b' holds"),
        ('v\n1.5\n""\n2.5\n', "line 3, column 'v' is empty"),
        ("1,,3\n4,,6\n", "line 1, column '1' is empty"),
        ("a,b,c\nNA,NA,NA\n1,2,3\n", "line 2, column 'a' holds 'NA'"),
        ("v\nNA\n1.5\n", "line 2, column 'v' holds 'NA'"),
        ("a,b\nfoo,bar\n1,2\n", "line 2, column 'a' holds 'foo'"),
        ("a,b,c,d\nx,1,,\n1,2,3,4\n", "line 2, column 'a' holds 'x'"),
        ("400,410,420\n0.1,0.2,0.3\n", "--header or --no-header"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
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
