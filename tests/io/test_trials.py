"""Field trials: adjusted means against dense fits, and sheets with several rows for a sample."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from gwaskpsi.errors import InputError
from gwaskpsi.trials import fit_trial

from .panels import make_panel, values_by_id

SHARED = Path(__file__).parents[3] / "shared"
PANEL = make_panel()
CLEAN = dict(zip(PANEL.ids, PANEL.y, strict=True))


def make_trial(seed=0, lost=0.35, n_lines=20):
    rng = np.random.default_rng(seed)
    levels = {
        "line": [f"S{i:03}" for i in range(n_lines)],
        "site": ["A", "B"],
        "year": [2020, 2021],
        "rep": [1, 2],
    }
    plots = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    plots["y"] = 50 + rng.normal(size=len(plots))
    for term, sd in (("line", 2), ("site year", 5), ("line site year", 1), ("site year rep", 1.5)):
        codes = plots.groupby(term.split()).ngroup()
        plots["y"] += rng.normal(0, sd, codes.max() + 1)[codes]
    return plots[rng.random(len(plots)) >= lost].reset_index(drop=True)


def indicators(plots, *columns):
    return pd.get_dummies(plots.groupby(list(columns)).ngroup()).to_numpy(float)


def least_squares_means(y, lines, environments, covariance):
    """The lines' means over environments, and their standard errors."""
    design = np.hstack([lines, environments[:, :-1] - environments[:, -1:]])
    weighted = np.linalg.solve(covariance, design)
    inverse = np.linalg.inv(design.T @ weighted)
    return (inverse @ weighted.T @ y)[: lines.shape[1]], np.sqrt(np.diag(inverse))[: lines.shape[1]]


@pytest.mark.parametrize("seed", range(3))
def test_means_and_variances_are_those_of_a_dense_fit(seed):
    plots = make_trial(seed)
    y, fixed, lines = plots["y"].to_numpy(), indicators(plots, "site", "year"), indicators(plots, "line")
    terms = [lines, indicators(plots, "line", "site", "year"), indicators(plots, "site", "year", "rep")]
    parts = np.array([*(z @ z.T for z in terms), np.eye(len(y))])

    def deviance(variances):
        inverse = np.linalg.inv(covariance := np.tensordot(variances, parts, 1))
        normal, right = fixed.T @ inverse @ fixed, fixed.T @ inverse @ y
        squares = y @ inverse @ y - right @ np.linalg.solve(normal, right)
        return np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(normal)[1] + squares

    variances = minimize(deviance, np.ones(4), bounds=[(1e-6, None)] * 4, options={"eps": 1e-6}).x
    means, se = least_squares_means(y, lines, fixed, np.tensordot(variances[1:], parts[1:], 1))
    trial = fit_trial(y, plots["line"], plots[["site", "year", "rep"]])
    assert_allclose(list(trial.summary["variances"].values()), variances, rtol=0.01, atol=0.002)
    assert_allclose(trial.means["mean"], means, atol=0.002)
    assert_allclose(trial.means["se"], se, rtol=0.005)
    assert trial.means["n_plots"].tolist() == lines.sum(axis=0).tolist()
    shuffled = plots.sample(frac=1, random_state=1)
    again = fit_trial(shuffled["y"].to_numpy(), shuffled["line"], shuffled[["site", "year", "rep"]])
    assert again.means.equals(trial.means)


def test_heritability_of_a_balanced_trial_is_that_of_the_anova():
    plots = make_trial(lost=0)
    trial = fit_trial(plots["y"].to_numpy(), plots["line"], plots[["site", "year"]])
    cells = plots.pivot_table("y", "line", ["site", "year"]).to_numpy()
    interaction = cells - cells.mean(axis=0) - cells.mean(axis=1)[:, None] + cells.mean()
    plots["y"] -= plots.groupby(["site", "year", "rep"])["y"].transform("mean")
    blocked = fit_trial(plots["y"].to_numpy(), plots["line"], plots[["site", "year"]])
    expected = 1 - (interaction**2).sum() / (19 * 3) / (4 * cells.mean(axis=1).var(ddof=1))
    assert blocked.summary["broad_sense_heritability"] == pytest.approx(expected, abs=1e-3)
    assert_allclose(trial.means["mean"], cells.mean(axis=1))
    assert_allclose(trial.by_environment, cells)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the maize and potato data")
def test_a_real_trial_in_which_most_lines_grew_once():
    plots = pd.read_csv(SHARED / "potato" / "trial.csv")
    y, lines = plots["vine.maturity"].to_numpy(), indicators(plots, "id")
    means, _ = least_squares_means(y, lines, indicators(plots, "env"), np.eye(len(y)))
    assert_allclose(fit_trial(y, plots["id"], plots[["env"]]).means["mean"], means, atol=1e-6)


def sheet(*environments):
    """Rows of (site, its effect, the lines that grew there)."""
    rows = [(i, site, CLEAN.get(i, 3) + effect) for site, effect, ids in environments for i in ids]
    return pd.DataFrame(rows, columns=["line", "site", "height"])


def test_a_line_without_genotypes_links_environments(folder):
    table = sheet(("A", 10, [*PANEL.ids[:15], "check"]), ("B", -10, [*PANEL.ids[15:], "check"]))
    for pheno in (table, table.to_csv(index=False) + "Total,,900\n"):
        study = folder.load(pheno=pheno, environment="site")
        assert values_by_id(study) == pytest.approx(CLEAN)
        assert "check" in study.traits["height"].trial.means["sample"].tolist()


def test_environments_that_share_no_line_are_centred(folder):
    study = folder.load(pheno=sheet(("A", 10, PANEL.ids[:15]), ("B", 30, PANEL.ids[15:])), environment="site")
    trait, halves = study.traits["height"], PANEL.y.reshape(2, 15)
    assert_allclose(trait.y - trait.y.mean(), (halves - halves.mean(axis=1)[:, None]).ravel())
    assert trait.weights is None and trait.trial.summary["broad_sense_heritability"] is None
    assert any("share no line" in note for note in study.notes)


def test_lines_with_more_plots_weigh_more_and_each_environment_is_a_trait(folder):
    plots = make_trial(n_lines=30).assign(age=lambda table: table["line"].str[1:].astype(int) % 7)
    study = folder.load(pheno=plots, environment="site,year,rep", covar_name="age")
    trait = study.traits["y"]
    assert trait.weights.mean() == pytest.approx(1)
    assert np.corrcoef(trait.weights, trait.trial.means["n_plots"])[0, 1] > 0.8
    assert trait.covariates[:, 0].tolist() == [i % 7 for i in range(30)]
    apart = study.phenotypes.by_environment(trait)
    assert list(apart) == ["y_A_2020", "y_A_2021", "y_B_2020", "y_B_2021"]
    there = plots.query("site == 'B' and year == 2020").groupby("line")["y"].mean()
    assert apart["y_B_2020"].ids == tuple(there.index)
    assert np.corrcoef(apart["y_B_2020"].y, there)[0, 1] > 0.8


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("Ort", ["Köln", "Gießen"]),
        ("Jahr", [2019, 2020]),
        ("block", [1, 2]),
        ("Stickstoff", [0, 1.5]),
        ("water", ["control", "drought"]),
        ("sown", ["2019", "2019b"]),
    ],
)
@pytest.mark.parametrize("average", [False, True])
def test_rows_that_differ_in_a_label_are_never_averaged(folder, name, levels, average):
    table = sheet((levels[0], 0, PANEL.ids), (levels[1], 5, PANEL.ids[:25])).rename(columns={"site": name})
    for pheno in (table, table.rename(columns={"line": "tag"})[[name, "tag", "height"]].to_csv(index=False)):
        with pytest.raises(InputError, match=f"not replicates.*--environment {name}\\."):
            folder.load(pheno=pheno, trait="height", average_replicates=average)


def test_a_label_that_is_left_out_of_the_environment_or_blank_is_named(folder):
    plots = make_trial(n_lines=30)
    with pytest.raises(InputError, match="--environment site,year"):
        folder.load(pheno=plots, environment="site")
    plots.loc[3, "site"] = None
    with pytest.raises(InputError, match="line 5, column site: a plot with a value of y has no site"):
        folder.load(pheno=plots, environment="site,year")


def test_numbered_replicates_are_averaged(folder):
    table = sheet((1, -1, PANEL.ids), (2, 1, PANEL.ids)).rename(columns={"site": "Rep"})
    table = table.assign(barcode=[f"b{i}" for i in range(60)], origin="north")
    assert values_by_id(folder.load(pheno=table, average_replicates=True)) == pytest.approx(CLEAN)


@pytest.mark.parametrize("name", ["trait", "variable", "name", "phenotype_name"])
def test_a_long_sheet_is_pivoted(folder, name):
    long = sheet(("height", 0, PANEL.ids), ("mass", 100, PANEL.ids[:20])).set_axis(
        ["id", name, "value"], axis=1
    )
    long = long.assign(unit=np.where(long[name] == "mass", "g", "cm")).sample(frac=1, random_state=0)
    for pheno in (long.reset_index(drop=True), long.to_csv(index=False)):
        study = folder.load(pheno=pheno, trait="all")
        assert values_by_id(study, "height") == CLEAN
        assert values_by_id(study, "mass") == pytest.approx({i: CLEAN[i] + 100 for i in PANEL.ids[:20]})
    with pytest.raises(InputError, match="line 52, column mass: 'lost'"):
        folder.load(pheno=long.to_csv(index=False) + "S025,mass,lost,g\n", trait="mass")
    with pytest.raises(InputError, match="S000 appears 2 times"):
        folder.load(pheno=long.to_csv(index=False) + "S000,mass,3,g\n", trait="mass")


def test_a_long_trial_keeps_its_environments(folder):
    plots = make_trial(n_lines=30).assign(z=lambda table: -table["y"])
    long = plots.melt(["line", "site", "year", "rep"], var_name="trait")
    wide, pivoted = (folder.load(pheno=p, environment="site,year,rep", trait="all") for p in (plots, long))
    assert list(pivoted.traits) == ["y", "z"] and values_by_id(pivoted, "z") == values_by_id(wide, "z")


def test_traits_measured_on_different_lines_are_not_pooled(folder):
    long = sheet(("a", 0, PANEL.ids[:15]), ("b", 9, PANEL.ids[15:])).set_axis(
        ["id", "trait", "value"], axis=1
    )
    assert {name: len(t.y) for name, t in folder.load(pheno=long, trait="all").traits.items()} == {
        "a": 15,
        "b": 15,
    }


def test_numbered_environments_are_noticed_in_an_unbalanced_trial(folder):
    table = sheet((1, 0, PANEL.ids[:15]), (2, 5, PANEL.ids[7:23]), (3, 9, PANEL.ids[15:]))
    with pytest.raises(InputError, match="--environment Umwelt"):
        folder.load(pheno=table.rename(columns={"site": "Umwelt"}), trait="height", average_replicates=True)
