"""Each messy table must give the very numbers of a clean one that pandas encodes."""

import html
import os
import unicodedata

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from typer.testing import CliRunner

from bnnprior.cli.app import app
from bnnprior.cli.commands import Candidate
from bnnprior.cli.model_inputs import DataOptions
from bnnprior.cli.networks import NetworkOptions
from bnnprior.cli.tables.selection import Selection

ROWS = 60
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "size": RNG.normal(80, 20, ROWS).round(1),
        "region": RNG.choice(["east", "north", "süd"], ROWS),
        "sold": pd.Timestamp("2023-01-20") + pd.to_timedelta(RNG.integers(0, 700, ROWS), "D"),
        "price": RNG.lognormal(7, 0.5, ROWS).round(2),
    }
)


def encoded(table):
    days = (table["sold"] - table["sold"].min()).dt.days
    return np.column_stack([table["size"], pd.get_dummies(table["region"]), days]).astype(float)


@pytest.fixture(autouse=True)
def _workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def read(tmp_path):
    def read(
        table=None, name="t.csv", target="price", standardize=False, network=None, **selection
    ):
        if table is not None:
            table.to_csv(tmp_path / name, index=False)
        files = DataOptions(
            tmp_path / name, Selection(**selection), None, None, target, standardize
        )
        return Candidate.of(None, [], network or NetworkOptions(), files)

    return read


def assert_data(candidate, x, y):
    np.testing.assert_allclose(candidate.data.args[0], x, rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(candidate.data.args[1], y, rtol=1e-12, atol=1e-12)


def notes(candidate):
    return " ".join(candidate.data.notes)


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def respelt(words):
    full_width = {code: code + 0xFEE0 for code in range(33, 127)}
    spellings = [str.upper, " {} ".format, str.title, lambda w: unicodedata.normalize("NFD", w)]
    spellings.append(lambda word: word.translate(full_width))
    return [spellings[i % 5](word) for i, word in enumerate(words)]


MESSES = {
    "clean": TABLE,
    "case, spaces and Unicode form": TABLE.assign(region=respelt(TABLE["region"])),
    **{
        spelling: TABLE.assign(sold=TABLE["sold"].dt.strftime(spelling))
        for spelling in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%b %d, %Y", "%Y%m%d")
    },
    "dollars": TABLE.assign(price=TABLE["price"].map("${:,.2f}".format)),
    "percent": TABLE.assign(price=(TABLE["price"] * 100).map("{:.0f}%".format)),
    "order number": TABLE.assign(order_no=RNG.permutation(10**6)[:ROWS]),
    "counter": TABLE.assign(n=np.arange(ROWS) + 1),
    "key in letters": TABLE.assign(ticket=[f"A-{i}" for i in range(ROWS)]),
    "rows without y": pd.concat([TABLE[:3].assign(price=["", "NA", "n/a"], region="x"), TABLE]),
    "totals": pd.concat([TABLE, pd.DataFrame({"region": ["Total", "Average"], "price": [1e5, 9]})]),
    "sums without a label": pd.concat([TABLE, TABLE[["size", "price"]].sum().to_frame().T]).assign(
        price=lambda table: table["price"].map("${:,.2f}".format)
    ),
}


@pytest.mark.parametrize("table", MESSES.values(), ids=MESSES)
def test_a_messy_table_gives_the_numbers_of_the_clean_one(read, table):
    assert_data(read(table), encoded(TABLE), TABLE["price"])


SAVERS = {
    "cp1252.csv": lambda path: TABLE.to_csv(path, sep=";", decimal=",", encoding="cp1252"),
    "unicode.txt": lambda path: TABLE.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "plain.xlsx": lambda path: TABLE.to_excel(path, index=False),
    "margins.xlsx": lambda path: TABLE.to_excel(path, index=False, startrow=3, startcol=2),
    "t.parquet": lambda path: TABLE.astype({"region": "category"}).to_parquet(path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_other_ways_to_save_it(read, name):
    SAVERS[name](name)
    candidate = read(name=name)
    assert_data(candidate, encoded(TABLE), TABLE["price"])
    assert "region=süd" in candidate.data.args[0]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sqft", 1500 + np.arange(ROWS) * 23),
        ("temperature", np.arange(20, 20 + ROWS)),
        ("year_built", np.arange(1950, 1950 + ROWS)),
        ("lines_of_code", RNG.permutation(9000)[:ROWS]),
        ("reynolds_number", RNG.permutation(9000)[:ROWS]),
    ],
)
def test_measurements_are_no_keys(read, name, values):
    assert read(TABLE.assign(**{name: values})).data.args[0][name].tolist() == values.tolist()


def test_daily_dates_are_no_key(read):
    table = TABLE.assign(ds=pd.date_range("2024-01-01", periods=ROWS).strftime("%Y%m%d"))
    assert read(table).data.args[0]["ds"].tolist() == [*range(ROWS)]


@pytest.mark.parametrize(
    "levels", [["4WD", "4WD", "FWD"], ["0", "1", "2", "3+"], ["2008-09", "2011-12", "2013-14"]]
)
def test_a_few_levels_are_words_even_if_some_look_like_values(read, levels):
    encoding = read(TABLE.assign(level=np.resize(levels, ROWS))).data.encoding
    assert set(encoding.inputs[-1].levels) == set(levels)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_cell_among_words_does_not_set_the_decimal_mark(read, name):
    table = pd.DataFrame({"kg": [1.101, 3.137] * 9, "rooms": ["1,2", *["hall"] * 17]})
    table = table.assign(price=np.arange(18) * 100)
    table.to_excel(name, index=False) if name == "t.xlsx" else table.to_csv(name, index=False)
    assert read(name=name).data.args[0]["kg"].tolist() == table["kg"].tolist()


def test_pandas_reading_of_the_file_gets_the_same_inputs(read):
    table = TABLE.assign(veneer=np.resize(["None", "Brick", "", "Stone"], ROWS))
    data = read(table.rename(columns={"size": "# of m²"}), standardize=True).data
    np.testing.assert_array_equal(data.encoding.x(pd.read_csv("t.csv")), data.args[0])


def test_gaps_are_filled_marked_and_counted(read):
    is_gap = np.arange(ROWS) % 20 == 0
    table = TABLE.assign(size=TABLE["size"].astype(object).mask(is_gap, "NA"))
    filled = TABLE.assign(size=TABLE["size"].mask(is_gap, TABLE["size"][~is_gap].median()))
    candidate = read(pd.concat([table, TABLE[:2].assign(price=np.nan)]).assign(id=range(ROWS + 2)))
    assert_data(candidate, np.column_stack([encoded(filled), is_gap]), TABLE["price"])
    assert "Left out: the column id (a key), 2 rows without y." in notes(candidate)
    assert "filled with the median and marked: size (3)." in notes(candidate)


def test_standardize_and_drop_and_type(read):
    x, y = encoded(TABLE), TABLE["price"]
    standard = (x - x.mean(0)) / x.std(0), (y - y.mean()) / y.std(ddof=0)
    assert_data(read(TABLE, standardize=True), *standard)
    assert_data(read(drop=["REGION,sold"]), x[:, :1], y)
    table = TABLE.assign(id=range(ROWS), floor=np.arange(ROWS) % 3)
    more = [x, table["id"], pd.get_dummies(table["floor"])]
    assert_data(read(table, types=["id=number", "floor=words"]), np.column_stack(more), y)


def test_of_many_levels_the_rare_ones_share_an_input(read, rng):
    towns = [f"town{i:02}" for i in range(40) for _ in range(5 if i < 32 else 2)]
    x = read(pd.DataFrame({"town": towns, "price": rng.normal(size=len(towns))})).data.args[0]
    assert x.sum().tolist() == [5] * 32 + [16]


def test_held_out_rows_get_the_training_rows_encoding(tmp_path):
    train, test = TABLE[:50], TABLE[50:].assign(size=np.nan, region=["SÜD", "moon"] * 5)
    train.to_csv("train.csv", index=False)
    test.iloc[:, ::-1].to_csv("test.csv", index=False)
    np.savez("fit.npz", layer1_weight=np.zeros((2, 9, 5, 1)))
    paths = [tmp_path / name for name in ("test.csv", "fit.npz", "train.csv")]
    files = DataOptions(paths[0], Selection(), *paths[1:], "price", True)
    candidate = Candidate.of(None, [], NetworkOptions("1", likelihood="regression"), files)
    days = (test["sold"] - train["sold"].min()).dt.days
    raw = np.column_stack([[train["size"].median()] * 10, [[0, 0, 1], [0, 0, 0]] * 5, days])
    x = encoded(train)
    np.testing.assert_allclose(candidate.data.args[0], (raw - x.mean(0)) / x.std(0), atol=1e-12)
    assert "Words that the training rows lack: region (5)" in notes(candidate)


def of_y(values, name="y"):
    return pd.DataFrame({"x": np.linspace(0, 1, len(values)), name: values})


@pytest.mark.parametrize(
    ("labels", "outputs"),
    [([-1, 1], 1), ([1, 2], 1), ([0, 1, 2], 3), ([1, 2, 3], 3), (["no", "Yes"], 1), ([2, 4], 1)],
)
def test_labels_become_classes_from_zero(read, labels, outputs):
    candidate = read(of_y(labels[::-1] * 20), target="y")
    assert (candidate.model.likelihood, candidate.model.widths[-1]) == ("classification", outputs)
    assert candidate.data.args[1].tolist() == [*range(len(labels))][::-1] * 20


@pytest.mark.parametrize("mean", [0.7, 2, 6])
def test_counts_are_never_taken_for_something_else_in_silence(read, mean, rng):
    readings = []
    for _ in range(10):
        try:
            readings.append(read(of_y(rng.poisson(mean, 200)), target="y").model.likelihood)
        except ValueError as error:
            readings.append("asks" if "--likelihood counts" in str(error) else str(error))
    assert "counts" in readings
    assert set(readings) <= {"counts", "asks"}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("illness", np.repeat(range(6), [155, 164, 95, 54, 27, 24])),
        ("days_in_hospital", np.repeat(range(1, 15), 20)),
        ("temperature", RNG.normal(12, 4, 300).round().clip(0).astype(int)),
        ("diagnosis", [250, 401, 428, 486] * 20),
    ],
)
def test_whole_numbers_that_could_mean_several_things_are_asked_about(read, name, values):
    with pytest.raises(ValueError, match="what they mean is ambiguous"):
        read(of_y(values, name), target=name)


def test_what_could_be_ratings_is_asked_about(read):
    table = of_y([1, 2, 3, 4, 5] * 20)
    with pytest.raises(ValueError, match=r"ambiguous.*classification for classes.*regression for"):
        read(table, target="y")
    for likelihood, y in {"classification": table["y"] - 1, "regression": table["y"]}.items():
        candidate = read(target="y", network=NetworkOptions(likelihood=likelihood))
        assert candidate.data.args[1].tolist() == y.tolist()


def test_the_default_network_has_biases_and_learns_its_noise(read):
    network = read(TABLE).model
    assert [*map(type, [*network.bias, network.noise])] == [dist.Normal] * 3 + [dist.HalfNormal]
    network = read(network=NetworkOptions(bias="none", noise="1")).model
    assert (*network.bias, network.noise) == (None, None, None, 1)
    assert read(network=NetworkOptions(noise="exponential:0.5")).model.noise.mean == 0.5


def test_all_problems_come_in_one_message(read):
    table = TABLE.astype(object).assign(blank=np.nan, sold=["01/02/2024", "03/04/2024"] * 30)
    table.loc[4, "size"], table.loc[9, "price"] = "big", "ask"
    with pytest.raises(ValueError, match="There are 4 problems") as refusal:
        read(table)
    causes = [
        "line 6, column 'size'",
        "line 11, column 'price'",
        "'blank' is all gaps",
        "ambiguous",
    ]
    assert [cause for cause in causes if cause not in str(refusal.value)] == []


def two_sheets(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["Sales", "by year"]}).to_excel(book, sheet_name="Read me")
        TABLE.to_excel(book, sheet_name="Sales", index=False)


@pytest.mark.parametrize(
    ("name", "save", "options", "cause"),
    [
        ("t.csv", lambda path: open(path, "w").close(), "", "is empty"),
        ("t.xlsx", lambda path: open(path, "w").close(), "", "is empty"),
        ("t.parquet", lambda path: open(path, "w").close(), "", "is empty"),
        ("t.csv", TABLE[:0].to_csv, "", "no values under it"),
        ("t.csv", TABLE.assign(price=7).to_csv, "", "'price' has only one value"),
        ("t.csv", TABLE.assign(price=np.nan).to_csv, "", "'price' is all gaps"),
        ("t.csv", TABLE.assign(size="NA").to_csv, "", "'size' is all gaps"),
        ("t.csv", TABLE.to_csv, "--type size=colour", "Unknown kind of column"),
        ("t.csv", TABLE.to_csv, "--drop sise", "Did you mean 'size'"),
        ("t.xlsx", two_sheets, "", "Choose another with --sheet: 'Sales'"),
        ("t.xlsx", two_sheets, "--sheet Sails", "Did you mean 'Sales'"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(name, save, options, cause):
    save(name)
    result = run(f"check --data {name} --target price --out new/results {options}")
    assert (result.exit_code, result.stdout, os.listdir()) == (2, "", [name])
    assert cause in result.stderr


def test_a_sheet_is_chosen_by_name_or_position(read):
    two_sheets("t.xlsx")
    for sheet in ("sales", "1"):
        assert_data(read(name="t.xlsx", sheet=sheet), encoded(TABLE), TABLE["price"])


@pytest.mark.slow
def test_the_report_is_short_and_the_users_text_stays_text(tmp_path):
    markup, formula = "<img src=x>", "=1+1"
    table = TABLE.rename(columns={"size": formula, "region": markup})
    table.to_csv("t.csv", index=False)
    line = "check --data t.csv --target price --no-probe"
    printed = run(f"{line} --out r").stdout.splitlines()
    assert len(printed) <= 40
    assert printed[printed.index("") + 1] == "Advice"
    assert "How to read it" in run(f"{line} --draws 1000 --explain").stdout
    page = (tmp_path / "r/report.html").read_text("utf-8")
    assert html.escape(markup) in page
    assert markup not in page
    assert "<ol><li>[" in page
    for path in tmp_path.glob("r/*.csv"):
        texts = pd.read_csv(path).select_dtypes(exclude="number").to_numpy().ravel()
        assert not any(str(text).startswith("=") for text in texts)
    assert (tmp_path / "r/draws.nc").stat().st_size < 20e6
