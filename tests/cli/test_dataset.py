"""The task, the columns that are used, and the rows that are sealed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split

from foldwise.cli.data.dataset import load_dataset
from foldwise.cli.data.leaks import is_identifier
from foldwise.cli.messages import UserError
from foldwise.cli.models.search_spec import make_search_spec
from foldwise.cli.options import DataOptions, FileOptions, SearchOptions, SplitMethod, TaskType


def posed(frame, target="churn", **options):
    frame.to_csv("table.csv", index=False)
    return load_dataset(DataOptions(Path("table.csv"), target, **options), FileOptions())


def test_seals_the_rows_of_a_stratified_train_test_split(churn):
    problem = posed(churn, seed=3)
    development, sealed = train_test_split(churn, test_size=0.2, random_state=3, stratify=churn["Churn"])
    assert list(problem.development.X.index) == list(development.index)
    assert list(problem.sealed.X.index) == list(sealed.index)


@pytest.mark.parametrize(
    ("values", "task", "scoring"),
    [
        (["a", "b"], "classification", "roc_auc"),
        ([0.0, 1.0], "classification", "roc_auc"),
        ([f"{n}A" for n in range(1, 13)], "classification", "balanced_accuracy"),
        ([1, 2, 3], "classification", "balanced_accuracy"),
        ([0.5, 1.5, 2.5], "regression", "neg_root_mean_squared_error"),
        (range(30), "regression", "neg_root_mean_squared_error"),
    ],
)
def test_infers_task_and_metric(churn, values, task, scoring):
    design = make_search_spec(posed(churn.assign(Churn=np.resize(values, len(churn)))), SearchOptions())
    assert (design.target.task, design.scoring) == (task, scoring)


def test_task_can_be_overruled(churn):
    assert posed(churn.assign(Churn=[1, 2, 3] * 40), task=TaskType.REGRESSION).target.task == "regression"


def test_rows_without_a_target_are_counted_aloud(churn, capsys):
    churn.loc[[3, 4], "Churn"] = [None, "?"]
    assert len(posed(churn).rows) == 118
    assert "Left out 2 rows without a target, marked '?' (line 5, 6)" in capsys.readouterr().err


def test_useless_columns_are_left_out_aloud(churn, capsys):
    problem = posed(churn.assign(nothing=None, same=1, n=range(120)), drop=["PLAN"])
    assert [column.name for column in problem.columns] == ["age", "balance"]
    notes = capsys.readouterr().err
    assert all(part in notes for part in ["an ID: 'customerID', 'n'", "empty: 'nothing'", "every row: 'same'"])


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("PassengerId", np.arange(100) * 7, True),
        ("subject", np.arange(100) // 20, True),
        ("patient_nbr", np.arange(100) // 2, True),
        ("who", [f"P{number // 2:03}" for number in range(100)], True),
        ("store_id", np.arange(100) % 25, True),
        ("region_id", np.arange(100) % 4, False),
        ("subject", ["maths", "art", "music"] * 30, False),
        ("income", np.arange(100) * 317, False),
        ("year", np.arange(1920, 2020), False),
        ("paid", np.arange(100) % 30, False),
        ("customer_age", np.arange(100) % 30, False),
        ("when", pd.date_range("2024-01-01", periods=100).strftime("%Y-%m-%dT%H:%M"), False),
    ],
)
def test_tells_identifiers_from_features(name, values, expected):
    assert is_identifier(name, pd.Series(values).astype(str).astype("string[pyarrow]")) is expected


def test_repeated_id_makes_groups_unless_the_user_decides(churn, capsys):
    visits = churn.assign(patient=np.arange(120) // 4)
    assert np.array_equal(pd.factorize(posed(visits).rows.groups)[0], visits["patient"])
    assert "as by --groups patient" in capsys.readouterr().err
    with pytest.raises(UserError, match="--groups patient.*--drop patient"):
        posed(visits.assign(store_id=np.arange(120) % 11))
    assert "patient" not in posed(visits, drop=["patient"]).rows.X
    assert "patient" in posed(visits, keep=["patient"]).rows.X


def panel(name="store_id", drift=10):
    rng, day, store = np.random.default_rng(0), np.arange(750) % 30, np.arange(750) // 30
    sales = 100 * rng.normal(size=25)[store] + drift * rng.normal(size=30).cumsum()[day] + rng.normal(size=750)
    return pd.DataFrame({"date": pd.date_range("2024", periods=30)[day], name: store, "x": rng.random(750), "y": sales})


@pytest.mark.parametrize("name", ["store_id", "outlet"])
def test_a_panel_is_split_by_time_if_its_subjects_move_together(name):
    dataset = posed(panel(name), "y")
    assert dataset.development.X["date"].max() < dataset.sealed.X["date"].min()
    assert posed(panel(name), "y", keep=[name]).dependence.folding == "time"
    assert posed(panel(name, drift=0), "y").dependence.identifier == name


@pytest.mark.parametrize("visits", [panel("patient"), panel().sample(frac=0.4, random_state=0)])
def test_asks_whether_later_rows_or_new_subjects_are_meant(visits):
    name = visits.columns[1]
    with pytest.raises(UserError, match=f"--time date .* --groups {name}"):
        posed(visits, "y")
    assert posed(visits, "y", time="date").dependence.folding == "time"
    assert posed(visits, "y", groups=name).dependence.folding == "groups"


def test_subjects_of_one_date_each_are_kept_apart_by_time():
    orders = panel().assign(store_id=np.arange(750) // 3, date=pd.date_range("2024", periods=250).repeat(3))
    assert posed(orders.assign(y=orders["x"] + orders["store_id"]), "y").dependence.folding == "time"


def test_codes_in_text_are_subjects_but_names_are_categories():
    table = panel("unit", drift=0).drop(columns="date").sample(frac=1, random_state=0)
    assert posed(table.assign(unit=table["unit"].map("K{}x".format)), "y").dependence.identifier == "unit"
    assert posed(table.assign(unit=["to" + "w" * n for n in table["unit"]]), "y").rows.groups is None


def test_a_duplicated_id_is_a_copy_and_hides_no_time_order(churn):
    churn.loc[7, "customerID"] = churn.loc[3, "customerID"]
    dependence = posed(churn).dependence
    assert (dependence.folding, dependence.groups[7], len(set(dependence.groups))) == ("copies", 3, 119)
    assert posed(churn.assign(day=DAYS)).dependence.folding == "time"


def test_no_group_crosses_the_seal_or_a_fold(churn):
    problem = posed(churn.assign(patient=np.arange(120) // 4), groups="Patient")
    rows = problem.development
    assert "patient" not in rows.X
    assert not set(rows.groups) & set(problem.sealed.groups)
    for train, test in make_search_spec(problem, SearchOptions()).splitter.split(rows.X, rows.y, rows.groups):
        assert not set(rows.groups[train]) & set(rows.groups[test])


def test_time_seals_the_latest_rows_and_never_trains_on_the_future(churn):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(1).integers(0, 25, 120), "D")
    problem = posed(churn.assign(day=days), time="day")
    rows = problem.development
    assert rows.X["day"].max() < problem.sealed.X["day"].min()
    for train, test in make_search_spec(problem, SearchOptions()).splitter.split(rows.X, rows.y, rows.groups):
        assert rows.X["day"].iloc[train].max() < rows.X["day"].iloc[test].min()


DAYS = pd.date_range("2023-11-01", periods=120)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("when", [{"day": DAYS}, {"dy": DAYS.day, "month": DAYS.month_name(), "Year": DAYS.year}])
def test_rows_in_time_order_are_split_by_time(churn, when, step):
    daily = churn.assign(**when)[::step]
    assert list(posed(daily).sealed.X["age"]) == list(churn["age"][-24:])
    assert posed(daily, split=SplitMethod.RANDOM).rows.groups is None


def test_a_target_that_follows_its_neighbours_is_split_in_stretches_but_a_sorted_one_is_not():
    rng = np.random.default_rng(0)
    walk = pd.DataFrame({"x": rng.random(300), "y": rng.normal(size=300).cumsum()})
    dataset = posed(walk, "y")
    rows, splitter = dataset.development, make_search_spec(dataset, SearchOptions()).splitter
    assert list(dataset.sealed.y.index) == list(range(240, 300))
    assert all((np.diff(test) == 1).all() for _, test in splitter.split(rows.X, rows.y, rows.groups))
    dated = walk.assign(day=pd.date_range("2024-01-01", periods=300)).sample(frac=1, random_state=0)
    assert posed(dated, "y").dependence.folding == "time"
    by_feature = walk.assign(y=9 * walk["x"] + rng.normal(size=300)).sort_values("x")
    for table in (walk.sort_values("y"), walk.assign(y=np.repeat(list("bac"), 100)), by_feature):
        assert posed(table, "y").rows.groups is None


def test_points_out_a_column_that_gives_the_target_away(churn):
    assert posed(churn).warnings == []
    (warning,) = posed(churn.assign(left_on=np.where(churn["Churn"] == "Yes", churn["age"], np.nan))).warnings
    assert "'left_on' may give away the target" in warning


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "chrun"], "no column 'chrun' for --target. Did you mean 'Churn'?"),
        (["--target", "Churn", "--drop", "agee"], "Did you mean 'age'?"),
        (["--target", "Churn", "--model", "forrest"], "Did you mean 'forest'?"),
        (["--target", "Churn", "--scoring", "acuracy"], "Did you mean 'accuracy'?"),
        (["--target", "Churn", "--scoring", "rmse"], "does not measure classification"),
        (["--target", "plan", "--scoring", "f1"], "Use --scoring f1_macro"),
        (["--target", "Churn", "--task", "regression"], "Regression needs numbers"),
        (["--target", "Churn", "--trials", "5"], "Use --method random"),
        (["--target", "Churn", "--drop", "age,plan"], "repeat the option"),
        (["--target", "Churn", "--time", "plan"], "--time needs dates or numbers"),
        (["--target", "Churn", "--time", "balance"], "but is empty in"),
        (["--target", "Churn", "--groups", "plan"], "3 different values, too few for 5 folds"),
        (["--target", "Churn", "--test-size", "0.001"], "Change --test-size"),
        (["--target", "Churn", "--method", "bayes", "--widen", "1"], "--widen extends a grid"),
        (["--target", "Churn", "--method", "halving", "--race"], "--race goes with"),
        (["--target", "Churn", "--budget", "0"], "--budget must be"),
        ([], "--target"),
    ],
)
def test_user_errors_exit_2_and_leave_nothing(foldwise, churn, options, message):
    assert message in foldwise.error("tune", "churn.csv", "--out", "run", *options)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["No"] * 120, "only one class"), (["No"] * 117 + ["Yes"] * 3, "'Yes' of 'Churn' has 3 rows, too few for 5")],
)
def test_too_few_classes_or_rows_of_one(churn, labels, message):
    with pytest.raises(UserError, match=message):
        posed(churn.assign(Churn=labels))


def test_a_repeating_number_that_acts_as_an_id_makes_groups_and_a_quantity_does_not():
    rng = np.random.default_rng(0)
    number, noise = np.repeat(np.arange(1000, 1120, 3), 6), rng.normal(0, 0.6, 240)
    frame = pd.DataFrame({"animal": number, "dose": rng.random(240)})
    by_animal = frame.assign(y=np.repeat(rng.normal(size=40), 6) + noise)
    dataset = posed(by_animal, "y")
    assert (dataset.identifiers, list(dataset.rows.X)) == (["animal"], ["dose"])
    assert not set(number[dataset.split[0]]) & set(number[dataset.split[1]])
    assert "animal" in posed(by_animal, "y", keep=["animal"]).rows.X
    numbered_by_class = frame.assign(dose=by_animal["y"], y=number < 1060)
    assert posed(numbered_by_class, "y").identifiers == ["animal"]
    assert posed(frame.assign(y=np.sin(number / 15) + noise), "y").rows.groups is None
    assert posed(frame.assign(y=noise), "y").rows.groups is None


def test_copies_stay_on_one_side_unless_chance_explains_them(churn):
    features = churn.drop(columns="customerID").fillna(0)
    dataset = posed(pd.concat([features, features[:40]]))
    rows, splitter = dataset.development, make_search_spec(dataset, SearchOptions()).splitter
    sides = [(rows.X.iloc[train], rows.X.iloc[test]) for train, test in splitter.split(rows.X, rows.y, rows.groups)]
    assert all(one.merge(other).empty for one, other in [*sides, (rows.X, dataset.sealed.X)])
    assert posed(features[["plan", "Churn"]]).rows.groups is None


def test_a_second_header_broken_rows_and_a_rare_class_are_left_out(churn):
    clean = posed(churn)
    header, *lines = Path("table.csv").read_text("utf-8").splitlines()
    extra = ["C-1,plus,Yes,,", "C-2,30,1,5,plus,No", "C-3,30,1.5,plus,Maybe"]
    Path("table.csv").write_text("\n".join([header, "Code,In years,In EUR,Tariff,Has left", *lines, *extra]), "utf-8")
    messy = load_dataset(DataOptions(Path("table.csv"), "Churn"), FileOptions())
    assert messy.sealed.X.equals(clean.sealed.X) and messy.target == clean.target


def test_one_message_names_all_unreadable_cells_and_its_options_work(foldwise, churn):
    churn = churn.astype(object)
    churn.loc[5, "age"], churn.loc[9, "balance"] = "old", "some"
    churn.to_csv("churn.csv", index=False)
    plan = ("plan", "churn.csv", "--target", "age", "--model", "linear")
    message = foldwise.error(*plan)
    for options, n_rows in {"--missing old --missing some": 119, "--skip 7,11": 118}.items():
        assert options in message
        assert foldwise.json(*plan, *options.split())["rows"] == n_rows


def test_a_sentinel_stops_the_run_only_in_the_target(churn, capsys):
    churn.loc[:9, "age"] = -200
    posed(churn)
    assert "-200 lies far outside the other values of 'age'" in capsys.readouterr().err
    with pytest.raises(UserError, match="--missing -200.*--not-missing -200"):
        posed(churn, "age")
    assert len(load_dataset(DataOptions(Path("table.csv"), "age"), FileOptions(not_missing=["-200"])).rows) == 120
