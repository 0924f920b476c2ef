"""--joint and --sumstats, through `gwaskpsi.scan`."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gwaskpsi
from gwaskpsi.io.genotypes import open_genotypes
from gwaskpsi.simulation import Design, simulate

N = 300


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    """Inputs for 600 unrelated samples, their dosages, and a common SNP in each of three genes."""
    design = Design(samples=2 * N, snps=1500, genes=90, populations=1, planted=0, seed=2)
    inputs = simulate(tmp_path_factory.mktemp("panel") / "p", design).inputs
    genotypes, genes = open_genotypes(bfile=inputs["bfile"]), pd.read_csv(inputs["genes"], sep="\t")
    x = genotypes.read(np.arange(1500), np.arange(2 * N)).astype(float)
    causes = {}
    for gene in genes.iloc[[10, 45, 80]].itertuples():
        near = (genotypes.snps["pos"] - (gene.start + gene.end) / 2).abs()
        causes[gene.gene] = near[
            (genotypes.snps["chrom"] == str(gene[3])) & (abs(x.mean(axis=0) - 1) < 0.6)
        ].idxmin()
    return {"bfile": inputs["bfile"], "genes": genes, "window": "5kb"}, genotypes, x, causes


def standardised(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


@pytest.fixture(scope="module")
def traits(panel):
    """Three correlated traits: the genes act alike on all, in opposite ways on two, and on one."""
    _, genotypes, x, causes = panel
    rng = np.random.default_rng(0)
    effects = np.array([[0.3, 0.3, 0.3], [0.25, -0.25, 0], [0, 0, 0.35]])
    y = standardised(x[:, list(causes.values())]) @ effects + rng.multivariate_normal(
        [0] * 3, 0.5 + 0.5 * np.eye(3), 2 * N
    )
    y[rng.random(y.shape) < 0.15] = np.nan
    return genotypes.samples[["iid"]].assign(a=y[:, 0], b=y[:, 1], c=y[:, 2])


@pytest.fixture(scope="module")
def joint(panel, traits, tmp_path_factory):
    options = panel[0] | {
        "pheno": traits.assign(copy=-traits["a"]),
        "trait": "all",
        "methods": "acat",
        "joint": True,
    }
    out = tmp_path_factory.mktemp("joint")
    return options, out, gwaskpsi.scan(**options, out=out)["joint"]


def test_joint_names_the_traits_and_whether_the_effects_differ(panel, joint):
    result = joint[2]
    genes = result.genes.set_index("gene").loc[list(panel[3])]
    assert (genes["p"] < result.run["threshold"]).all()
    for names, truth in zip(genes["traits"].str.split(","), ["abc", "ab", "c"], strict=True):
        assert set(names[: len(truth)]) == set(truth)
    assert genes["traits"].str.count(",").sum() <= 4  # the true ones, and one by chance
    assert (genes["p_differs"] < 1e-4).tolist() == [False, True, True]
    assert len(result.loci) == 3
    assert set(panel[3]) <= set(result.candidates["gene"][result.candidates["in_set"]])
    parts = genes[["p_any_snp", "p_any_ridge", "p_common_snp", "p_common_ridge", "p_one_trait"]]
    np.testing.assert_allclose(genes["p"], 1 / (1 / parts @ [0.3, 0.15, 0.25, 0.1, 0.2]), rtol=1e-3)


def test_identical_traits_are_named_and_counted_once(joint):
    _, out, result = joint
    assert result.run["joint"]["tested"] == ["a", "b", "c"]
    assert any(note.startswith("copy is the same as a in all") for note in result.run["notes"])
    assert 2.9 < result.run["joint"]["n_effective"] <= 3
    summary = pd.read_csv(out / "summary.tsv", sep="\t").query("trait == 'c'").iloc[0]
    own = json.loads((out / "c" / "run.json").read_text())["n_effective"]
    assert summary["p_study"] / summary["p"] == pytest.approx(3 * own, rel=0.1)


def test_joint_in_shards_and_with_the_screen(joint, tmp_path):
    options, _, result = joint
    options = options | {"trait": ["c", "b", "a"], "screen": True, "out": tmp_path}
    for shard in ("2/2", "1/2"):
        gwaskpsi.scan(**options, shard=shard)
    gwaskpsi.merge(tmp_path)
    full, quick = (
        one.genes.set_index("gene").sort_index() for one in (result, gwaskpsi.read_run(tmp_path)["joint"])
    )
    tested = quick["driver"] != "first_pass"
    assert tested[full["p"] < 1e-3].all() and not tested.all()
    np.testing.assert_allclose(
        quick["neg_log10_p"][tested], full["neg_log10_p"][tested], rtol=1e-3, atol=1e-3
    )


def test_one_trait_in_several_environments(panel, traits):
    trial = traits.melt("iid", var_name="site", value_name="height").dropna()
    options = panel[0] | {"pheno": trial, "environment": "site", "methods": "acat", "joint": True}
    genes = gwaskpsi.scan(**options)["joint"].genes.set_index("gene")
    assert genes.at[list(panel[3])[2], "traits"] == "height_c"


def test_joint_needs_several_traits(panel, traits):
    with pytest.raises(gwaskpsi.InputError, match="several traits"):
        gwaskpsi.scan(**panel[0], pheno=traits, trait="a", joint=True)


def gwas(panel, y, samples):
    """Least squares, one SNP at a time."""
    _, genotypes, x, _ = panel
    varies = x[samples].std(axis=0) > 0
    r = standardised(x[samples][:, varies]).T @ standardised(y[samples]) / len(samples)
    t = r * np.sqrt((len(samples) - 2) / (1 - r * r))
    return genotypes.snps[varies].assign(
        beta=t, se=1.0, p=2 * stats.t.sf(np.abs(t), len(samples) - 2), n=len(samples)
    )


@pytest.fixture(scope="module")
def trait(panel):
    return standardised(panel[2][:, list(panel[3].values())]) @ [0.5, 0.4, 0] + np.random.default_rng(
        1
    ).normal(size=2 * N)


def test_summary_statistics_of_the_cohort_give_its_scan(panel, trait):
    options = panel[0] | {"methods": "acat,ridge,pairs,pcr,hsic_1", "kernel": "linear", "precision": 0.03}
    pheno = panel[1].samples[["iid"]].assign(y=trait)
    direct = gwaskpsi.scan(**options, pheno=pheno, structure="none", transform="none")["y"]
    summary = gwaskpsi.scan(**options, sumstats=gwas(panel, trait, np.arange(2 * N)))["trait"]
    both = direct.genes.merge(summary.genes, on="gene").dropna(subset="p_x")
    for name in options["methods"].split(","):
        assert stats.kendalltau(both[f"p_{name}_x"], both[f"p_{name}_y"], nan_policy="omit").statistic > 0.95
    assert set(summary.loci["candidate"]) == set(direct.loci["candidate"])
    assert summary.run["sumstats"]["noise"] < 1e-3


def test_another_reference_is_regularised_and_a_wrong_allele_is_dropped(panel, trait):
    options = panel[0] | {"keep": panel[1].samples["iid"][N:].tolist(), "methods": "omnibus,acat,ridge"}
    table = gwas(panel, trait, np.arange(N))
    r2 = np.corrcoef(panel[2][:, table.index].T) ** 2
    wrong = table["beta"].abs()[(r2 > 0.9).sum(axis=1) > 2].idxmax()
    table.loc[wrong, "beta"] *= -1
    result = gwaskpsi.scan(**options, sumstats=table)["trait"]
    assert result.run["sumstats"]["noise"] > 1e-3
    assert result.run["counts"]["sumstats"]["disagree_with_reference"] == 1
    assert table.at[wrong, "snp"] not in set(result.snps["snp"])
    assert result.run["combines"] == ["acat", "ridge"]
    strong = result.genes[result.genes["p"] < 1e-6]
    parts = 1 / (0.6 / strong["p_acat"] + 0.4 / strong["p_ridge"])
    np.testing.assert_allclose(strong["p"], 1.5 * parts, rtol=1e-3)
    assert len(result.loci) == 2
    assert set(list(panel[3])[:2]) <= set(result.candidates["gene"][result.candidates["in_set"]])
    assert "LD of 300 reference samples" in result.run["description"][0]


def test_without_usable_signs_only_the_tests_that_need_none_are_run(panel, trait):
    # With its size, the signed GWAS would pass for the reference's own, and get the sphere's tails.
    table = gwas(panel, trait, np.arange(2 * N)).drop(columns="n")
    signed = gwaskpsi.scan(**panel[0], sumstats=table, methods="acat,skat")["trait"].genes.set_index("gene")
    signs = np.random.default_rng(2).choice([-1, 1], len(table))
    for spoilt in (table.drop(columns="beta"), table.assign(beta=table["beta"] * signs)):
        result = gwaskpsi.scan(**panel[0], sumstats=spoilt)["trait"]
        assert result.run["methods"] == ["omnibus", "acat", "skat"]
        genes = result.genes.set_index("gene").reindex(signed.index)
        np.testing.assert_allclose(genes[["p_acat", "p_skat"]], signed[["p_acat", "p_skat"]], rtol=0.05)
    with pytest.raises(gwaskpsi.InputError, match="ridge needs the signs"):
        gwaskpsi.scan(**panel[0], sumstats=table.drop(columns="beta"), methods="ridge")


def test_a_reference_with_other_ld_is_refused(panel, trait):
    table = gwas(panel, trait, np.arange(2 * N))
    table[["beta", "p"]] = table[["beta", "p"]].sample(frac=1, random_state=0).to_numpy()
    with pytest.raises(gwaskpsi.InputError, match="does not fit"):
        gwaskpsi.scan(**panel[0], sumstats=table)
