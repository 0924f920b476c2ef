"""A joint locus has an effect for each trait or environment."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import gwaskpsi
from gwaskpsi.cli.closing import describe, describe_all
from gwaskpsi.cli.commands import app
from gwaskpsi.io.genotypes import open_genotypes
from gwaskpsi.reporting.api import write_report
from gwaskpsi.reporting.facts import figure
from gwaskpsi.simulation import Design, simulate

EFFECTS = {"dry": 3.0, "wet": -2.0, "shade": 0.0}


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """A joint scan of a trial, with the cause's dosages and each environment's values."""
    directory, rng = tmp_path_factory.mktemp("trial"), np.random.default_rng(0)
    panel = simulate(directory / "panel", Design(samples=200, snps=600, genes=40, planted=1, populations=1))
    genotypes, cause = open_genotypes(bfile=panel.inputs["bfile"]), panel.planted.iloc[0]
    dosages = genotypes.read(np.arange(600), np.arange(200)).astype(float)
    dosages = pd.DataFrame(dosages, columns=genotypes.snps["snp"])
    values = {
        site: 50 + effect * dosages[cause["snps"].split(",")[0]] + 3 * rng.standard_normal(200)
        for site, effect in EFFECTS.items()
    }
    sheet = genotypes.samples[["iid"]].assign(**values).melt("iid", var_name="site", value_name="yield")
    sheet.to_csv(directory / "trial.csv", index=False)
    options = {"bfile": panel.inputs["bfile"], "genes": panel.genes, "pheno": directory / "trial.csv"}
    options |= {
        "environment": "site",
        "joint": True,
        "methods": "acat",
        "structure": "none",
        "transform": "none",
    }
    result = gwaskpsi.scan(**options, null_model="plain", out=directory / "out")["joint"]
    return result, dosages[result.loci.at[0, "lead_snp"]], values


def test_trait_effects_are_those_of_least_squares_and_replace_the_pooled_effect(trial):
    result, dosage, values = trial
    effects = result.trait_effects.query("locus == 1").set_index("trait")
    assert sorted(effects.index) == sorted(f"yield_{site}" for site in EFFECTS)
    page, terminal = write_report(result.folder).read_text("utf-8"), describe(result.folder)
    for site, y in values.items():
        row, fit = effects.loc[f"yield_{site}"], stats.linregress(dosage, y)
        expected = [fit.slope, fit.stderr, fit.pvalue, *stats.norm.interval(0.95, fit.slope, fit.stderr)]
        assert row[["effect", "se", "p", "effect_low", "effect_high"]].tolist() == pytest.approx(
            expected, rel=2e-3, abs=0
        )
        assert (
            f'yield_{site}: <span class="nowrap">{figure(row["effect"])} (' in page
            and f"{figure(row['effect'])} (" in terminal
        )
    assert result.loci["beta"].isna().all() and "tested scale" not in page


def test_locus_follows_up_one_environment(trial):
    result, dosage, values = trial
    out, snp = result.folder.parent, result.loci.at[0, "lead_snp"]
    done = CliRunner().invoke(app, ["locus", str(out), snp, "--trait", "yield_wet"], catch_exceptions=False)
    assert done.exit_code == 0
    directory = out / "yield_wet" / f"locus_{snp}"
    (locus,) = pd.read_csv(directory / "loci.tsv", sep="\t").itertuples()
    assert locus.effect_plain == pytest.approx(stats.linregress(dosage, values["wet"]).slope, rel=1e-3)
    assert "yield_wet" in (directory / "report.html").read_text("utf-8")
    assert set(gwaskpsi.read_run(out)) == {"joint", "yield"}


def test_the_joint_test_is_not_counted_as_a_trait(trial):
    result, _, _ = trial
    out = result.folder.parent
    summary = pd.read_csv(out / "summary.tsv", sep="\t")
    assert (summary["p_study"].isna() == (summary["trait"] == "joint")).all()
    assert "1 trait and a joint test" in write_report(out, traits=[]).read_text("utf-8")
    assert " of 3 traits have" in describe_all([out / "yield"] * 3 + [result.folder])
