"""Case-control, survival and multi-class responses through the public functions."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import genotypes
from scipy import stats
from sklearn.linear_model import Lasso
from sklearn.metrics import roc_auc_score

import dspur
from dspur import InputError

QUICK = {"rng": 1, "n_resamples": 199, "scheduler": "synchronous"}


def scan(X, y, **options):
    return dspur.association_scan(X, y, **QUICK | options)


def check(X, y, *selected, **options):
    return dspur.discovery_test(X, y, *selected, **QUICK | {"max_size": 3} | options)


@pytest.fixture(scope="module")
def sm():
    return pytest.importorskip("statsmodels.api")


@pytest.fixture
def cohort(rng):
    """g1 and g2 raise the odds and the hazard. g3 marks type b, and g4 marks type c."""
    X = pd.DataFrame(rng.standard_normal((240, 30))).add_prefix("g")
    table = pd.DataFrame({"age": rng.standard_normal(240), "site": rng.choice(list("xyz"), 240)})
    risk = 1.2 * X["g1"] + X["g2"] + table["age"] + (table["site"] == "x")
    table["ill"] = (risk + rng.logistic(size=240) > 0).astype(int)
    table["time"] = (5 * rng.exponential(np.exp(-risk))).round(1)
    table["event"] = (rng.random(240) < 0.7).astype(int)
    scores = np.column_stack([np.zeros(240), 2 * X["g3"], 2 * X["g4"]]) + rng.gumbel(size=(240, 3))
    table["type"] = np.array(list("abc"))[scores.argmax(axis=1)]
    return X, table


def adjusted(table, *columns):
    sites = pd.get_dummies(table["site"], drop_first=True, dtype=float)
    return np.column_stack([table["age"], sites, *columns])


def test_hits_have_log_odds_ratios_and_gaussian_keeps_the_slope(sm, cohort):
    X, table = cohort
    options = {"covariates": table[["age", "site"]]}
    result = scan(X.assign(g5=X["g5"].mask(X.index < 40)), table["ill"], **options)
    hits = result.hits.set_index("feature")
    theirs = sm.Logit(table["ill"].values, sm.add_constant(adjusted(table, X["g1"]))).fit(disp=0)
    assert result.family == "binomial"
    assert set(hits.index[hits["significant"]]) == {"g1", "g2"}
    ours = hits.loc["g1", ["beta", "se", "pvalue"]].to_numpy(float)
    np.testing.assert_allclose(ours, [theirs.params[-1], theirs.bse[-1], theirs.pvalues[-1]], 1e-3)
    assert list(hits["cases"][["g1", "g5"]]) == [table["ill"].sum(), table["ill"][40:].sum()]
    linear = scan(X, table["ill"], family="gaussian", **options).hits.set_index("feature")
    assert linear["beta"]["g1"] < hits["beta"]["g1"] / 4 and "fit" not in linear


@pytest.mark.parametrize("role", ["covariates", "strata"])
def test_only_strata_have_baseline_hazards_of_their_own(sm, cohort, role):
    X, table = cohort
    if role == "strata":
        options = {"covariates": table["age"], "strata": table["site"]}
        design, strata = np.column_stack([table["age"], X["g1"]]), table["site"]
    else:
        options = {"covariates": table[["age", "site"]]}
        design, strata = adjusted(table, X["g1"]), None
    hit = scan(X, table[["time", "event"]], **options).hits.set_index("feature").loc["g1"]
    theirs = sm.PHReg(table["time"], design, table["event"], strata=strata, ties="efron").fit()
    assert (hit["beta"], hit["se"]) == pytest.approx((theirs.params[-1], theirs.bse[-1]), 1e-4)
    assert hit["significant"] and hit["events"] == table["event"].sum()


def test_every_way_to_give_a_survival_time(cohort):
    X, table = cohort
    record = np.rec.fromarrays([table["event"] == 1, table["time"]], names="Status,Days")
    whole = X.assign(days=table["time"], died=table["event"])
    results = [
        scan(X, table[["event", "time"]]),
        scan(X, table["time"], event=table["event"]),
        scan(X, table, column="time", event="event"),
        scan(X, np.asarray(record)),
        scan(whole, "days", event="died"),
    ]
    for result in results:
        assert result.family == "cox"
        pd.testing.assert_series_equal(result.hits["beta"], results[0].hits["beta"])


def test_censoring_that_follows_a_feature_is_no_finding(rng):
    X = rng.standard_normal((300, 30))
    deaths, ends = rng.exponential(size=300), rng.exponential(np.exp(-2 * X[:, 0]))
    times = np.minimum(deaths, ends)
    assert scan(X, np.log(times)).verdict == "beats chance"
    assert scan(X, times, event=deaths < ends).verdict == "chance"


def test_matched_pairs_get_the_conditional_odds_ratio():
    exposed = np.repeat([[1, 0], [0, 1], [1, 1]], [30, 10, 20], axis=0).reshape(-1, 1)
    result = scan(exposed, np.tile([1, 0], 60), strata=np.arange(120) // 2)
    assert result.hits["beta"][0] == pytest.approx(np.log(3), 1e-4)


def test_an_export_matches_plink2_and_says_where_it_kept_the_score_test(rng, tmp_path):
    bed = pytest.importorskip("bed_reader")
    if not shutil.which("plink2"):
        pytest.skip("plink2 is not installed")
    X, z = genotypes(rng, 400, 200), rng.standard_normal(400)
    y = 1 + (X[:, 0] + z + rng.logistic(size=400) > 1.5)
    X[:, 1] = (y == 2) * (np.arange(400) < 120)  # it separates
    ids = {"fid": list(map(str, range(400))), "iid": [f"s{i}" for i in range(400)]}
    bed.to_bed(tmp_path / "g.bed", X.astype(np.int8), ids | {"chromosome": ["1"] * 200, "pheno": y})
    pd.DataFrame({"FID": ids["fid"], "IID": ids["iid"], "z": z}).to_csv(
        tmp_path / "z.tsv", sep="\t", index=False
    )
    command = "plink2 --bfile g --covar z.tsv --glm hide-covar omit-ref --threads 1 --memory 700"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    theirs = pd.read_csv(tmp_path / "plink2.PHENO1.glm.logistic.hybrid", sep="\t")
    result = scan(
        tmp_path / "g.bed", None, covariates=tmp_path / "z.tsv", export=tmp_path / "a.csv"
    )
    hits, export = result.hits.sort_values("column"), pd.read_csv(tmp_path / "a.csv")
    assert list(hits["fit"] == "firth") == list(theirs["FIRTH?"] == "Y") == list(export.index == 1)
    np.testing.assert_allclose(hits["beta"], np.log(theirs["OR"]), 1e-4, 1e-4)
    plain = (hits["fit"] == "ml").to_numpy()
    np.testing.assert_allclose(hits["se"][plain], theirs["LOG(OR)_SE"][plain], 1e-3)
    np.testing.assert_allclose(hits["neg_log10_pvalue"], -np.log10(hits["pvalue"]), atol=1e-12)
    scored = (export["fit"] == "score").to_numpy()
    assert 150 < scored.sum() < 198 and export["pvalue"][scored].min() > 0.05
    np.testing.assert_allclose(export["beta"][~scored], hits["beta"][~scored], 1e-6)
    np.testing.assert_allclose(export["beta"][scored], hits["beta"][scored], 0.05)
    np.testing.assert_allclose(export["pvalue"][scored], theirs["P"][scored], atol=0.005)


def test_a_check_refits_its_supported_features(sm, cohort):
    X, table = cohort
    result = check(X, table["ill"], ["g9", "g2", "g1"], covariates=table["age"])
    assert set(result.supported) == {"g1", "g2"}
    base = sm.add_constant(table[["age"]])
    null, full = (
        sm.Logit(table["ill"], base.join(X[own])).fit(disp=0) for own in ([], result.supported)
    )
    model = result.coefficients.set_index("feature")
    np.testing.assert_allclose(model[["low", "high"]], full.conf_int()[2:], 1e-4)
    assert result.deviance_gained == pytest.approx(2 * (full.llf - null.llf))
    assert result.optimistic and "optimistic" in str(result)
    assert "against 'ill'" in str(result) and "logistic model" in result.methods()
    # The last step tests the score residuals of the model before it.
    left = sm.OLS(X["g9"], base.join(X[result.supported])).fit().resid
    assert result.steps["correlation"][2] == pytest.approx(
        np.corrcoef(left, full.resid_response)[0, 1], 1e-4
    )


def test_a_prespecified_least_squares_model_is_not_optimistic(sm, study):
    X, y = study
    result = check(X, y, ["g3", "g7"], prespecified=True)
    theirs = sm.OLS(y, sm.add_constant(X[["g3", "g7"]])).fit()
    np.testing.assert_allclose(result.coefficients[["low", "high"]], theirs.conf_int()[1:])
    assert result.deviance_gained == pytest.approx(-60 * np.log(1 - theirs.rsquared))
    assert "optimistic" not in str(result)
    assert check(X, y, ["g1"]).coefficients.empty


def test_steps_stop_where_the_features_separate(rng):
    X = rng.standard_normal((80, 20))
    result = check(X, X[:, 0] > 0)
    assert list(result.steps["feature"]) == [0] and list(result.coefficients["fit"]) == ["firth"]


def test_each_family_plots_its_fit_in_sample(cohort):
    X, table = cohort
    responses = {"roc": "ill", "survival": ["time", "event"], "fit": "sum"}
    table["sum"] = table["age"] + X["g1"]
    results = {kind: check(X, table[name], ["g1"]) for kind, name in responses.items()}
    for kind, result in results.items():
        (ax,) = result.figure(kind).axes
        assert "in-sample" in ax.get_xlabel() and ax.get_title("left") in ("ill", "time", "sum")
    curve = results["roc"].curves
    area = np.trapezoid(curve["y"], curve["x"])
    assert area == pytest.approx(roc_auc_score(table["ill"], X["g1"]))
    high = table[X["g1"] > X["g1"].median()]
    drawn = results["survival"].curves.query("curve == 'higher risk (n = 120)'")
    theirs = stats.ecdf(stats.CensoredData.right_censored(high["time"], high["event"] == 0)).sf
    np.testing.assert_allclose(drawn[["x", "y"]][1:].T, [theirs.quantiles, theirs.probabilities])


def test_classes_share_their_replicates_and_one_threshold(cohort):
    X, table = cohort
    joint = dspur.null_distribution(X, table["type"], max_size=2, **QUICK)
    apart = [dspur.null_distribution(X, table["type"] == c, max_size=2, **QUICK) for c in "abc"]
    assert joint.family == "multiclass"
    for method, samples in joint.samples.items():
        np.testing.assert_allclose(samples, np.max([n.samples[method] for n in apart], axis=0))


def test_a_scan_says_which_class_each_hit_separates(cohort, tmp_path):
    X, table = cohort
    result = scan(X, table["type"], covariates=table["age"], export=tmp_path / "all.csv")
    hits = result.hits.set_index("feature")
    assert len(hits) == 30 and dict(hits["class"][hits["significant"]]) == {"g3": "b", "g4": "c"}
    alone = scan(X, table["type"] == "c", covariates=table["age"]).hits.set_index("feature")
    assert hits["beta"]["g4"] == pytest.approx(alone["beta"]["g4"])
    assert pd.read_csv(tmp_path / "all.csv").value_counts("class").tolist() == [30, 30, 30]
    assert scan(X.drop(columns=["g3", "g4"]), table["type"]).verdict == "chance"


@pytest.mark.parametrize("way", [{}, {"select": "lasso"}, {"selected": ["g3", "g4", "g5"]}])
def test_a_check_says_which_classes_a_signature_separates(cohort, way, tmp_path):
    X, table = cohort
    result = check(X, table["type"], store=tmp_path / "store", **way)
    classes = result.classes.set_index("class")
    assert result.verdict == "beats chance" and set(result.supported) == {"g3", "g4"}
    assert classes["supported"]["b"].startswith("g3") and classes["supported"]["c"].startswith("g4")
    assert f"for the class {classes.index[0]!r}" in " ".join(str(result).split())
    assert dspur.load(tmp_path / "store").to_dict() == result.to_dict()


def test_classes_are_chance_for_features_that_know_nothing(cohort):
    X, table = cohort
    assert check(X.drop(columns=["g3", "g4"]), table["type"]).verdict == "chance"
    assert check(X, table["type"], ["g10", "g11"], prespecified=True).verdict == "chance"
    assert check(X, table["type"], ["g8", "g3"], prespecified=True).classes["class"][0] == "b"


def test_whole_numbers_stay_a_quantity_with_a_note(cohort):
    X, table = cohort
    codes = table["type"].map({"a": 1, "b": 2, "c": 3})
    result = dspur.null_distribution(X, codes, **QUICK)
    assert result.family == "gaussian" and "'multiclass'" in result.notes[-1]
    assert not dspur.null_distribution(X, codes, family="gaussian", **QUICK).notes


def test_a_time_without_its_event_gets_a_note(cohort):
    X, table = cohort
    (note,) = dspur.null_distribution(X, table, column="time", **QUICK).notes
    assert "event='event'" in note


@pytest.mark.parametrize("read", [pd.read_csv, pd.read_parquet])
def test_one_export_holds_several_families(cohort, tmp_path, read):
    X, table = cohort
    path = tmp_path / f"all.{read.__name__.removeprefix('read_')}"
    results = scan(X, table, column=["age", "ill", "type"], export=path)
    export = read(path)
    for name, result in results.items():
        best = export[export["response"] == name].nlargest(1, "neg_log10_pvalue").iloc[0]
        assert best["family"] == ("gaussian" if name == "age" else "binomial")
        assert best["beta"] == pytest.approx(result.hits["beta"][0], 1e-5)
    assert export["cases"].isna().sum() == 30


def test_under_kinship_a_note_gives_the_scale(cohort):
    X, table = cohort
    result = scan(X, table["ill"], kinship=np.eye(240))
    assert any("not log odds ratios" in note for note in result.notes)
    linear = scan(X, table["ill"], family="gaussian")
    assert result.hits["beta"][0] == pytest.approx(linear.hits["beta"][0], 1e-4)


def test_linear_analyses_take_two_values_and_refuse_other_families_by_name(cohort):
    X, table = cohort
    assert set(dspur.max_correlation(X, table["ill"], size=2).features) == {"g1", "g2"}
    with pytest.raises(InputError, match="'cox', which this analysis does not support"):
        dspur.exogeneity_test(X, table[["time", "event"]])
    with pytest.raises(InputError, match="'multiclass', which this analysis does not support"):
        dspur.max_correlation(X, table["type"])


def test_a_store_knows_its_family_and_its_events(cohort, tmp_path):
    X, table = cohort
    dspur.null_distribution(X, table["time"], event=table["event"], store=tmp_path / "a", **QUICK)
    with pytest.raises(InputError, match="response"):
        dspur.null_distribution(X, table["time"], event=table["ill"], store=tmp_path / "a", **QUICK)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: {"y": t["time"] - 0.05, "event": t["event"]}, "cannot be negative"),
        (lambda t: {"y": t["time"], "event": t["event"] + t["ill"]}, "two"),
        (lambda t: {"y": t["time"], "event": 0 * t["event"]}, "no events"),
        (lambda t: {"y": t["time"], "family": "cox"}, "give event="),
        (lambda t: {"y": t[["time", "event"]], "family": "gaussian"}, "no censoring"),
        (lambda t: {"y": t[["time", "event"]], "kinship": "auto"}, "support the cox family"),
        (lambda t: {"y": t[["time", "event"]], "difference": 1}, "support the cox family"),
        (lambda t: {"y": t["type"], "selector": Lasso()}, "support the multiclass family"),
        (lambda t: {"y": t["type"].mask(t.index == 0, "d")}, "class of one sample.*'d'"),
        (lambda t: {"y": t["type"], "family": "gaussian"}, "has the classes"),
        (lambda t: {"y": t["type"], "family": "binomial"}, "needs two values"),
        (lambda t: {"y": t["type"], "covariates": t["type"] == "a"}, "explain a class of"),
        (lambda t: {"y": t["age"] > 0, "covariates": t["age"]}, "explain the response"),
        (lambda t: {"y": t["ill"], "family": "poisson"}, "must be one of"),
    ],
)
def test_bad_outcomes_name_the_cause(cohort, change, message):
    X, table = cohort
    with pytest.raises(InputError, match=message):
        check(X, **change(table))


def test_real_survival_times_and_classes(data, cli):
    def run(command, name, *flags):
        files = data / name / "X.csv.gz", "--response", data / name / "y.csv"
        return cli(command, *files, *flags, "--seed", 1, "--resamples", 199, "--json")

    hits = pd.DataFrame(run("scan", "nki70", "--column", "time", "--event", "event")["hits"])
    theirs = pd.read_csv(data / "nki70" / "cox_R.csv.gz", index_col=0).loc[hits["feature"]]
    np.testing.assert_allclose(hits[["beta", "se"]], theirs[["coef", "se"]], atol=1e-4)
    tumours = run("check", "srbct", "--family", "multiclass", "--max-size", 2)
    assert tumours["verdict"] == "beats chance"
    assert max(row["pvalue"] for row in tumours["classes"]) < 0.05
