"""`gwaskpsi locus` and its Python twin, on a finished scan of the example."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner
from validation import loci as validation

import gwaskpsi
from gwaskpsi.cli.closing import describe
from gwaskpsi.cli.commands import app
from gwaskpsi.reporting.effects import effect_plot, ld_plot
from gwaskpsi.reporting.findings import passing_snps

EXAMPLE = Path(__file__).parents[2] / "data" / "example"
INPUTS = {"bfile": EXAMPLE, "genes": f"{EXAMPLE}.genes.tsv", "covar": f"{EXAMPLE}.covar.tsv"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locus")
    pheno, sheet = folder / "example.pheno.tsv", pd.read_csv(f"{EXAMPLE}.pheno.tsv", sep="\t")
    sheet.assign(reversed=sheet.iloc[::-1, -1].to_numpy()).to_csv(pheno, sep="\t", index=False)
    results = gwaskpsi.scan(**INPUTS, pheno=pheno, trait="all", methods="acat", out=folder / "out")
    return folder / "out", max(results.values(), key=lambda result: len(result.loci)), pheno


def test_a_lead_gene_gives_its_rows_of_the_scan(run):
    out, result, _ = run
    again = gwaskpsi.locus(out, result.loci.at[0, "lead_gene"].lower(), trait=result.name)
    for name in ("loci", "candidates"):
        pd.testing.assert_frame_equal(
            getattr(again, name), getattr(result, name).query("locus == 1"), rtol=1e-4
        )
    lead = result.snps.set_index("snp").loc[result.loci["lead_snp"]]
    assert lead[["beta", "se"]].to_numpy() == pytest.approx(result.loci[["beta", "se"]].to_numpy(), rel=1e-4)


def test_the_command_writes_a_page_for_a_gene_that_is_not_significant(run):
    out, result, _ = run
    gene, before = result.genes["gene"].iat[100], (result.folder / "loci.tsv").read_bytes()
    done = CliRunner().invoke(app, ["locus", str(out), gene, "--trait", result.name], catch_exceptions=False)
    assert "not significant" in done.output
    folder = result.folder / f"locus_{gene}"
    assert set(pd.read_csv(folder / "haplotypes.tsv", sep="\t")["gene"]) == {gene}
    assert (folder / "report.html").exists() and (result.folder / "loci.tsv").read_bytes() == before


def test_the_figures_name_the_gene_that_was_asked_for(run):
    out, result, _ = run
    gene, name = result.candidates.query("locus == 1")[["gene", "name"]].iloc[1]
    again = gwaskpsi.locus(out, gene, trait=result.name)
    assert again.loci.at[0, "candidate"] != gene
    assert effect_plot(again, 1).axes[1].get_title("left") == f"By haplotype of {name}"
    assert ld_plot(again, 1).texts[0].get_text() == f"LD near {name}"


def test_a_scan_without_a_hit_gives_a_command_that_runs_and_names_a_snp_that_passes(tmp_path):
    result = gwaskpsi.scan(
        **INPUTS,
        pheno=f"{EXAMPLE}.pheno.tsv",
        trait="trait",
        methods="skat",
        alpha=1e-30,
        out=tmp_path / "a b",
    )["trait"]
    command = shlex.split(describe(result.folder).split("or any other's: ")[1])
    assert command[:2] == ["gwaskpsi", "locus"]
    done = CliRunner().invoke(app, [*command[1:], "--no-report"], catch_exceptions=False)
    assert f"{result.genes.at[0, 'name']} has p" in done.output
    best = result.snps.loc[result.snps["p"].idxmin()]
    for factor, passes in ((1.01, True), (0.99, False)):
        run = {"settings": {"alpha": factor * best["p"] * result.snps["p"].count()}}
        assert (best["snp"] in passing_snps(result.snps, run)) == passes


def test_a_trait_must_be_chosen_and_a_moved_input_can_be_given_again(run):
    out, result, pheno = run
    snp = result.loci.at[0, "lead_snp"]
    with pytest.raises(gwaskpsi.InputError, match="Choose with --trait"):
        gwaskpsi.locus(out, snp)
    moved = pheno.rename(pheno.with_name("moved.tsv"))
    try:
        with pytest.raises(gwaskpsi.InputError, match="example.pheno.tsv"):
            gwaskpsi.locus(result.folder, snp)
        arguments = ["locus", str(result.folder), snp, "--moved", f"pheno={moved}", "--no-report"]
        assert (
            result.loci.at[0, "candidate_name"]
            in CliRunner().invoke(app, arguments, catch_exceptions=False).output
        )
    finally:
        moved.rename(pheno)


@pytest.mark.parametrize("seed", range(12))
def test_tiny_and_odd_panels_give_whole_tables(seed):
    """Few samples, one SNP or gene on a chromosome, missing calls, and traits that one SNP explains."""
    rng = np.random.default_rng(seed)
    n, size = rng.choice([12, 25, 60]), rng.choice([1, 2, 5, 40])
    calls = rng.permuted(np.tile(np.arange(n)[:, None] % 3, size + 1), axis=0).astype(float)
    y = [calls[:, 0], calls[:, 0] > 0, calls[:, 0] + rng.standard_normal(n) / 3][seed % 3].astype(float)
    calls[rng.integers(n), -1] = np.nan
    ids, snps = [f"i{row}" for row in range(n)], [f"s{column}" for column in range(size + 1)]
    chrom, pos = ["1"] * size + ["2"], 5000 * np.arange(1, size + 2)
    genes = pd.DataFrame(
        {"gene": [f"g{snp}" for snp in snps], "chrom": chrom, "start": pos + 9, "end": pos + 99}
    )
    result = gwaskpsi.scan(
        genotypes=pd.DataFrame(calls, ids, snps),
        map=pd.DataFrame({"snp": snps, "chrom": chrom, "pos": pos}),
        genes=genes,
        pheno=pd.DataFrame({"IID": ids, "y": y}),
        methods="acat",
        alpha=0.999,
        window=6000,
        structure=["none", "lmm"][seed % 2],
    )["y"]
    loci = result.loci
    assert len(loci) and loci["n_genes"].sum() == result.genes["locus"].count()
    assert result.candidates.groupby("locus")["probability"].sum().tolist() == pytest.approx(
        [1] * len(loci), 1e-4
    )
    assert ((loci["effect_low"] <= loci["effect"]) & (loci["effect"] <= loci["effect_high"])).all()
    assert (result.haplotypes.groupby("locus")["n"].sum() == n).all()


@pytest.mark.parametrize(
    ("check", "line"), [("genes", "right / nearest"), ("signals", "two QTLs"), ("effects", "bias")]
)
def test_the_validation_script_runs(check, line, capsys):
    panel = ["--bfile", str(EXAMPLE), "--genes", INPUTS["genes"], "--apart", "200000"]
    validation.main([check, *panel, "--loci", "1", "--methods", "acat"])
    assert line in capsys.readouterr().out
