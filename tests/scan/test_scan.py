"""A scan's tables, against what can be worked out from the inputs by other means."""

import pandas as pd
import pytest
from bed_reader import open_bed
from scipy import stats

import gwaskpsi
from gwaskpsi.association import block
from gwaskpsi.runs import plan
from gwaskpsi.runs.workers import allotted_cores
from gwaskpsi.settings import split_options
from gwaskpsi.study import load_study


@pytest.fixture(scope="module")
def full(small):
    """Every method."""
    return gwaskpsi.scan(**small | {"methods": None})["trait1"]


@pytest.fixture(scope="module")
def dosages(small):
    bed = open_bed(f"{small['bfile']}.bed")
    return pd.DataFrame(2 - bed.read(dtype="float64"), columns=bed.sid)  # G, the later allele, is counted


def test_tables_have_the_documented_columns(full):
    promised = {
        "genes": "rank gene name chrom start end n n_snps n_clusters status p neg_log10_p p_bonferroni q "
        "driver lead_snp lead_pos lead_distance",
        "tests": "gene method selected statistic p se neg_log10_p note",
        "clusters": "gene cluster start end n_snps score lead_snp snps",
        "snps": "snp chrom pos effect_allele other_allele frequency beta se p",
        "concordance": "group method_a method_b tau n_genes",
    }
    for table, columns in promised.items():
        assert list(getattr(full, table))[: len(columns.split())] == columns.split()
    assert list(full.genes)[-len(full.run["methods"]) - 1 :] == [
        *(f"p_{method}" for method in full.run["methods"]),
        "description",
    ]
    assert full.genes["p"].equals(full.genes["p_omnibus"])
    assert set(full.genes["status"]) == {"ok"}
    assert full.folder is None


def test_the_planted_genes_are_found(small, full):
    planted = pd.read_csv(f"{small['bfile']}.planted.tsv", sep="\t")
    assert sorted(planted.merge(full.genes, on="gene")["locus"]) == [1, 2]
    assert len(full.loci) == 2


def test_clusters_divide_each_window_and_selections_name_them(full):
    for gene in full.genes.itertuples():
        clusters = full.clusters[full.clusters["gene"] == gene.gene]
        inside = (full.snps["chrom"] == gene.chrom) & full.snps["pos"].between(
            gene.start - 20_000, gene.end + 20_000
        )
        assert sorted(",".join(clusters["snps"]).split(",")) == sorted(full.snps["snp"][inside])
        assert (gene.n_snps, gene.n_clusters) == (inside.sum(), len(clusters))
        assert full.snps.set_index("snp")["p"][gene.lead_snp] == full.snps["p"][inside].min()
        selected = full.tests.query("gene == @gene.gene and method == 'hsic_1'")["selected"].item()
        assert int(selected) == clusters.set_index("cluster")["score"].idxmax()


def test_snp_effects_are_those_of_least_squares(small, dosages):
    snps = gwaskpsi.scan(**small | {"covar": None}, structure="none", transform="none")["trait1"].snps
    y = pd.read_csv(small["pheno"], sep="\t")["trait1"]
    for snp in snps.iloc[::37].itertuples():
        calls = dosages[snp.snp]
        fit = stats.linregress(calls.fillna(calls.mean()), y)
        expected = (calls.mean() / 2, fit.slope, fit.stderr, fit.pvalue)
        assert (snp.frequency, snp.beta, snp.se, snp.p) == pytest.approx(expected, rel=1e-4)


def test_stored_ld_is_that_of_the_genotypes(full, dosages):
    assert set(full.genes.dropna(subset="locus")["lead_snp"]) <= set(full.ld["snp_a"])
    lead = full.loci.iloc[0]
    near = full.snps[
        (full.snps["chrom"] == lead.chrom) & ((full.snps["pos"] - lead.lead_pos).abs() <= 250_000)
    ]
    imputed = dosages.fillna(dosages.mean())
    r2 = imputed[near["snp"]].corrwith(imputed[lead.lead_snp]) ** 2
    stored = full.ld[full.ld["snp_a"] == lead.lead_snp].set_index("snp_b")["r2"]
    assert stored.to_dict() == pytest.approx(r2[r2 >= 0.2].to_dict(), rel=1e-5)


def test_a_genes_result_does_not_depend_on_the_gene_list(small, full):
    listed = ["G00002", "G00016", "G00041", "G00060"]
    some = gwaskpsi.scan(**small | {"methods": None}, gene_list=listed)["trait1"]
    expected = full.tests[full.tests["gene"].isin(listed)].reset_index(drop=True)
    pd.testing.assert_frame_equal(some.tests, expected, check_exact=True, check_dtype=False)
    assert some.run["n_corrected"] == 4

    # The annotation is so small that all of it is background.
    assert (some.run["lambda_gc_genes"], full.run["lambda_gc_genes"]) == ("background", "scanned")
    assert len(some.background) == 60
    assert some.run["lambda_gc"]["skat"] == full.run["lambda_gc"]["skat"]
    assert set(some.run["lambda_gc"]) == {"skat", "hsic_1"}


def test_genes_with_the_same_snps_are_tested_once_and_tie(small, monkeypatch):
    genes = pd.read_csv(small["genes"], sep="\t")
    extra = pd.concat(
        [genes[15:16].assign(gene="twin"), genes[:1].assign(gene="far", start=10**7, end=10**7)]
    )
    tested, run_tests = [], block.run_tests
    monkeypatch.setattr(block, "run_tests", lambda *args: tested.append(1) or run_tests(*args))
    result = gwaskpsi.scan(**small | {"genes": pd.concat([genes, extra])})["trait1"]
    table = result.genes.set_index("gene")
    assert len(tested) == 60
    assert table.at["twin", "rank"] == table.at["G00016", "rank"]
    assert (table.index[-1], table.at["far", "status"]) == ("far", "no SNPs")
    assert table.loc["far", ["rank", "p", "q"]].isna().all()
    assert result.run["n_corrected"] == 61


def test_an_error_in_one_gene_becomes_its_status(small, monkeypatch):
    calls, run_tests = iter(range(1000)), block.run_tests
    monkeypatch.setattr(block, "run_tests", lambda *args: 1 / 0 if next(calls) == 7 else run_tests(*args))
    result = gwaskpsi.scan(**small)["trait1"]
    status = "error: ZeroDivisionError: division by zero"
    assert result.run["statuses"] == {"ok": 59, status: 1}
    assert result.genes.iloc[-1][["gene", "status"]].tolist() == ["G00008", status]


def test_one_chromosome_alone_gets_the_same_p_values(small):
    whole, part = (gwaskpsi.scan(**small, **options)["trait1"].genes for options in ({}, {"chr": 2}))
    assert part["p"].tolist() == whole["p"][whole["chrom"] == "2"].tolist()


def test_a_set_may_span_chromosomes(small):
    sets = pd.DataFrame({"set": ["far"] * 3 + ["near"] * 2, "snp": [f"snp{n}" for n in (5, 226, 880, 6, 7)]})
    result = gwaskpsi.scan(**small | {"genes": None, "methods": "hsic_1"}, sets=sets, maf=0, alpha=1)[
        "trait1"
    ]
    assert result.genes.set_index("gene")["n_snps"].to_dict() == {"far": 3, "near": 2}
    assert result.genes["p"].notna().all()
    assert set(result.snps["snp"]) == set(sets["snp"])


def test_a_scan_in_which_no_gene_has_a_snp(small):
    genes = pd.read_csv(small["genes"], sep="\t")[:3].assign(start=10**7, end=10**7)
    result = gwaskpsi.scan(**small | {"genes": genes})["trait1"]
    assert result.run["statuses"] == {"no SNPs": 3}
    assert result.tests.empty and result.loci.empty


def test_the_first_method_gives_p_and_the_preset_gives_kernelpsi(small):
    genes = gwaskpsi.scan(**small | {"methods": "acat,skat"})["trait1"].genes
    assert genes["p"].equals(genes["p_acat"])
    paper = gwaskpsi.scan(
        **small | {"methods": None}, gene_list=["G00016"], preset="paper", clusters=2, n_select=1
    )["trait1"]
    assert paper.genes["p"].equals(paper.genes["p_kernelpsi"])
    assert paper.run["size_threshold"] == paper.genes["n_snps"].item()


@pytest.mark.parametrize("name", ["../up", "/root", "..", "summary.tsv", "a\\b:c", "é" * 300])
def test_no_trait_name_leads_out_of_the_folder(small, tmp_path, name):
    sheet = pd.read_csv(small["pheno"], sep="\t").rename(columns={"trait1": name})
    out = tmp_path / "deep" / "out"
    results = gwaskpsi.scan(**small | {"pheno": sheet, "trait": "all"}, out=out)
    assert results[name].folder.resolve().parent == out.resolve()
    assert [*tmp_path.iterdir(), *out.parent.iterdir()] == [out.parent, out]
    assert (
        set(gwaskpsi.read_run(out))
        == set(pd.read_csv(out / "summary.tsv", sep="\t")["trait"])
        == {name, "trait2"}
    )


def test_the_library_is_quiet_unless_asked(small, capfd, monkeypatch):
    gwaskpsi.scan(**small)
    assert capfd.readouterr() == ("", "")
    monkeypatch.setattr("gwaskpsi.runs.progress.LOG_INTERVAL", 0)
    gwaskpsi.scan(**small, progress=True)
    out, err = capfd.readouterr()
    assert out == "" and "trait1: 8 of 60 genes, about" in err
    assert "\r" not in err and "\x1b" not in err


def test_blocks_are_bounded_and_shards_balanced(long_scan, monkeypatch):
    monkeypatch.setattr(plan, "BLOCK_CALLS", 120 * 110)
    study = load_study(*split_options(long_scan[0]))
    made = plan.make_plan(study, study.traits["trait"])
    assert [window for part in made.blocks for window in part.windows] == list(range(len(made.windows)))
    for part in made.blocks:
        assert len(part.snps) <= 110 or len(part.windows) == 1
        assert made.snps["chrom"][part.snps].nunique() == 1
    shards = [made.shard(plan.Shard(number, 5)) for number in range(1, 6)]
    assert [part for shard in shards for part in shard] == made.blocks
    costs = [sum(map(made._cost, shard)) for shard in shards]
    assert max(costs) < 1.2 * min(costs)


def test_default_jobs_respect_slurm(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)  # which counts affinity and cgroups
    for per_task, on_node, expected in [("", "", 16), ("4", "8", 4), ("", "8", 8), ("64", "", 16)]:
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", per_task)
        monkeypatch.setenv("SLURM_CPUS_ON_NODE", on_node)
        assert allotted_cores() == expected
