"""Whole scans of real crop files and of dosages.

python scripts/validation/crop_formats.py maize FOLDER      GAPIT's HapMap and numeric example files
python scripts/validation/crop_formats.py potato FOLDER     GWASpoly's genotypes.csv and traits.csv
python scripts/validation/crop_formats.py dosages PREFIX    any PLINK fileset, imputed badly on purpose
python scripts/validation/crop_formats.py continuity PREFIX
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, stats

import gwaskpsi
from gwaskpsi.io.genotypes import open_genotypes


def tiles(snps: pd.DataFrame, size: int) -> pd.DataFrame:
    """Stand-ins for genes: the stretches of `size` bases that hold a SNP."""
    table = pd.DataFrame({"chrom": snps["chrom"], "start": (snps["pos"] - 1) // size * size + 1})
    table = table.drop_duplicates(ignore_index=True)
    return table.assign(end=table["start"] + size - 1, gene=[f"T{i}" for i in range(len(table))])


def everything(genotypes) -> np.ndarray:
    return genotypes.read(np.arange(len(genotypes.snps)), np.arange(len(genotypes.samples))).astype(float)


def standardised(dosages: np.ndarray) -> np.ndarray:
    centred = np.nan_to_num(dosages - np.nanmean(dosages, axis=0))
    return centred / np.maximum(centred.std(axis=0), 1e-9)


def sheet(ids, traits: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(traits, pd.Index(ids, name="IID")).add_prefix("y")


def polygenic_traits(dosages: np.ndarray, count: int, rng, heritability: float = 0.5) -> np.ndarray:
    genetic = standardised(dosages) @ rng.normal(size=(dosages.shape[1], count))
    noise = rng.normal(size=genetic.shape)
    return np.sqrt(heritability) * genetic / genetic.std(axis=0) + np.sqrt(1 - heritability) * noise


def compare(label: str, one, other) -> None:
    """The largest differences between two scans, over all tests of all genes."""
    both = one.tests.merge(other.tests, on=["gene", "method"])
    gaps = np.abs(np.log(both["p_x"] / both["p_y"]))
    errors = np.hypot(both["se_x"] / both["p_x"], both["se_y"] / both["p_y"])
    exact = errors < 1e-4
    print(f"{label}: {len(both):,} of {len(one.tests):,} tests shared; {np.mean(gaps > 1e-9):.1%} differ")
    for kind, chosen in (("exact", exact), ("sampled", ~exact), ("omnibus", both["method"] == "omnibus")):
        worst = gaps[chosen].idxmax()
        print(f"  {kind}: largest ratio of p {np.exp(gaps[worst]):.4f} ({both['method'][worst]})")
    print(f"  sampled tests over 3 standard errors apart: {np.mean((gaps > 3 * errors + 0.01)[~exact]):.1%}")


def maize(folder: Path, args) -> None:
    """Each file against a PLINK fileset made from it by pandas and plink1.9, and then against the other."""
    hapmap = pd.read_csv(folder / "mdp_genotype.hmp.txt", sep="\t", keep_default_na=False)
    numeric = pd.read_csv(folder / "mdp_numeric.txt", sep="\t").set_index("taxa")
    genes = tiles(hapmap.astype({"chrom": str}), 5_000_000)
    common = {"genes": genes, "pheno": folder / "mdp_traits.txt", "trait": "EarHT", "window": 0}

    def scan(**source):
        return gwaskpsi.scan(**common, **source, chromosomes=args.chr)["EarHT"]

    def through_plink(letters: pd.DataFrame):
        """A .ped holds two alleles a site, so any other is split off against the commonest."""
        places, columns = [], []
        for site, calls in zip(hapmap.itertuples(), letters.to_numpy().T, strict=True):
            text = " ".join("".join(calls))
            first, *others = (allele for allele, _ in Counter("".join(calls).replace("0", "")).most_common())
            for allele in others or [first]:
                places.append(f"{site.chrom} {site.rs} 0 {site.pos}\n")
                columns.append(re.sub(f"[^{allele}0 ]", first, text).split())
        rows = np.array(columns).reshape(len(columns), -1, 2).transpose(1, 0, 2).reshape(len(letters), -1)
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "x.map").write_text("".join(places))
            lines = (
                f"0 {name} 0 0 0 -9 {' '.join(row)}\n" for name, row in zip(letters.index, rows, strict=True)
            )
            Path(scratch, "x.ped").write_text("".join(lines))
            options = ["--file", "x", "--make-bed", "--memory", "640", "--out", "x"]
            subprocess.run(["plink1.9", *options], cwd=scratch, check=True, capture_output=True)
            return scan(bfile=f"{scratch}/x")

    calls = hapmap.iloc[:, 11:].T
    first = scan(genotypes=folder / "mdp_genotype.hmp.txt")
    second = scan(genotypes=folder / "mdp_numeric.txt", map=folder / "mdp_SNP_information.txt")
    compare("HapMap and PLINK", first, through_plink(calls.replace("NN", "00")))
    compare("numeric and PLINK", second, through_plink(numeric.map(["AA", "AC", "CC"].__getitem__)))
    compare("HapMap and numeric", first, second)
    logs = [np.log(result.genes.set_index("gene")["p"]) for result in (first, second)]
    missing = calls.loc[numeric.index].to_numpy() == "NN"
    print(
        f"  r of log p is {logs[0].corr(logs[1]):.3f}. {missing.mean():.1%} of the HapMap's calls are "
        f"missing, and the numeric file has 1 for {np.mean(numeric.to_numpy()[missing] == 1):.0%} of them."
    )


def dense_mixed_model(y: np.ndarray, kinship: np.ndarray, dosages: np.ndarray) -> np.ndarray:
    """REML with an intercept, then each SNP's t-test by generalised least squares."""
    n = len(y)

    def whitened(h2: float, columns: np.ndarray):
        root = np.linalg.cholesky(h2 * kinship + (1 - h2) * np.eye(n))
        solved = np.linalg.solve(root, np.column_stack([np.ones(n), columns]))
        one, rest = solved[:, 0], solved[:, 1:]
        return rest - np.outer(one, one @ rest / (one @ one)), 2 * np.log(root.diagonal()).sum() + np.log(
            one @ one
        )

    def deviance(h2: float) -> float:
        residual, log_determinant = whitened(h2, y)
        return (n - 1) * np.log(np.sum(residual**2)) + log_determinant

    h2 = optimize.minimize_scalar(deviance, bounds=(0, 0.99), options={"xatol": 1e-7}).x
    columns = whitened(h2, np.column_stack([y, dosages]))[0]
    columns /= np.linalg.norm(columns, axis=0)
    r = columns[:, 0] @ columns[:, 1:]
    return 2 * stats.t.sf(np.abs(r) * np.sqrt((n - 2) / (1 - r**2)), n - 2)


def potato(folder: Path, args) -> None:
    """Single SNPs against a dense mixed model on dosages counted here, and null traits over tiles."""
    path, rng = folder / "genotypes.csv", np.random.default_rng(args.seed)
    table = pd.read_csv(path, index_col=0).query("Chrom > 0")
    counts = (
        table.iloc[:, 2:].apply(lambda row: row.str.count(row.dropna().iloc[0][0]), axis=1).T.astype(float)
    )
    genes = tiles(pd.DataFrame({"chrom": table["Chrom"].astype(str), "pos": table["Position"]}), 2_000_000)
    common = {"genotypes": path, "genes": genes, "window": 0}

    scaled = standardised(counts.to_numpy())
    kinship = pd.DataFrame(scaled @ scaled.T / scaled.shape[1], counts.index, counts.index)
    traits = sheet(counts.index, polygenic_traits(counts.to_numpy(), 4, rng))
    traits = traits.join(pd.read_csv(folder / "traits.csv", index_col=0).iloc[:, :4])
    given = {"pheno": traits, "trait": "all", "kinship": kinship, "transform": "none"}
    given["null_model"] = "plain"  # the dense model has none of the default's additions
    for name, result in gwaskpsi.scan(**common, **given, methods="skat").items():
        y = traits[name].dropna()
        dosages = counts.loc[y.index, result.snps["snp"]]
        related = kinship.loc[y.index, y.index].to_numpy()
        expected = dense_mixed_model(y.to_numpy(), related, dosages.fillna(dosages.mean()).to_numpy())
        ours, theirs = np.log10(result.snps["p"].to_numpy()), np.log10(expected)
        print(
            f"{name}, {len(ours):,} SNPs against a dense mixed model: log10 p differs by at most "
            f"{np.abs(ours - theirs).max():.2g}, r = {np.corrcoef(ours, theirs)[0, 1]:.4f}, "
            f"least {ours.min():.1f} and {theirs.min():.1f}",
        )
    if not args.traits:
        return

    # Polygenic traits, scanned on the chromosomes that have no part in them
    found = []
    for tested in (table["Chrom"] % 3 == rest for rest in range(3)):
        traits = polygenic_traits(counts.loc[:, ~tested].to_numpy(), args.traits, rng)
        chromosomes = table["Chrom"][tested].unique().astype(str).tolist()
        results = gwaskpsi.scan(
            **common, pheno=sheet(counts.index, traits), trait="all", chromosomes=chromosomes
        )
        found += [result.genes["p"].dropna() for result in results.values()]
    p = pd.concat(found)
    for alpha in (0.05, 1e-2, 1e-3):
        below = p < alpha
        print(f"null rate at {alpha:g}: {below.mean() / alpha:.2f} alpha ({below.sum()} of {len(p):,})")


def imputed(calls: np.ndarray, r2: float, rng) -> tuple[np.ndarray, np.ndarray]:
    """Posterior means and likeliest genotypes, from a noisy reading whose quality varies among samples."""
    prior = np.stack([np.mean(calls == count, axis=0) for count in range(3)], axis=-1)
    noise, quality = rng.normal(size=calls.shape), rng.lognormal(0, 0.5, (len(calls), 1)) * calls.std(axis=0)

    def posterior(scale: float) -> np.ndarray:
        spread = scale * quality
        weights = -0.5 * ((((calls + spread * noise)[..., None]) - np.arange(3)) / spread[..., None]) ** 2
        weights = prior * np.exp(weights - weights.max(axis=-1, keepdims=True)) + 1e-300
        return weights / weights.sum(axis=-1, keepdims=True)

    def shortfall(scale: float) -> float:
        return (
            np.mean(np.mean(standardised(posterior(scale) @ np.arange(3)) * standardised(calls), axis=0) ** 2)
            - r2
        )

    best = posterior(optimize.brentq(shortfall, 0.1, 10, xtol=0.01))
    return (best @ np.arange(3)).round(3), best.argmax(axis=-1)


def excerpt(prefix: Path, n_genes: int, size: int):
    """Runs of `size` common SNPs, spread over a fileset, each as a gene."""
    genotypes = open_genotypes(bfile=prefix)
    calls = everything(genotypes)
    calls = np.where(np.isnan(calls), np.round(np.nanmedian(calls, axis=0)), calls)
    common = np.flatnonzero(np.abs(calls.mean(axis=0) - 1) < 0.8)
    starts = np.linspace(0, len(common) - size, n_genes).astype(int)
    calls = calls[:, common[(starts[:, None] + np.arange(size)).ravel()]]
    places = np.arange(calls.shape[1])
    snps = pd.DataFrame(
        {"snp": places.astype(str), "chrom": (places // size % 5 + 1).astype(str), "pos": places + 1}
    )
    return calls, snps, genotypes.samples["iid"], tiles(snps, size)


def dosages(prefix: Path, args) -> None:
    """Power for one causal SNP in a gene, from dosages and from the hard calls of the same imputation."""
    rng, size = np.random.default_rng(args.seed), 10
    calls, snps, ids, genes = excerpt(prefix, 100, size)
    soft, hard = imputed(calls, 0.6, rng)
    causal = rng.integers(10 * size, size=args.traits)  # in a few genes, so that traits share their scans
    traits = np.sqrt(args.explained) * standardised(calls)[:, causal]
    traits += np.sqrt(1 - args.explained) * rng.normal(size=traits.shape)
    traits = sheet(ids, traits)
    found = {}
    for name, values in (("dosages", soft), ("hard calls", hard)):
        table = snps.join(pd.DataFrame(values.T, columns=ids))
        p = []
        for gene in np.unique(causal // size):
            results = gwaskpsi.scan(
                genotypes=table,
                coding="0/1/2",
                genes=genes.iloc[[gene]],
                pheno=traits.iloc[:, causal // size == gene],
                trait="all",
                window=0,
            )
            p += [result.genes["p"].iat[0] for result in results.values()]
        found[name] = np.nan_to_num(p, nan=1) < args.alpha
        print(f"{name}: power {found[name].mean():.2f} at p < {args.alpha:g}, in {len(p)} traits")
    soft, hard = found.values()
    print(f"found by dosages alone: {np.sum(soft & ~hard)}; by hard calls alone: {np.sum(hard & ~soft)}")


def continuity(prefix: Path, args) -> None:
    """Every test, before and after each call moves by up to 1e-4."""
    rng = np.random.default_rng(args.seed)
    calls, snps, ids, genes = excerpt(prefix, 40, 25)
    trait = sheet(ids, polygenic_traits(calls, 1, rng))

    def scan(values: np.ndarray):
        table = snps.join(pd.DataFrame(values.T, columns=ids))
        return gwaskpsi.scan(genotypes=table, coding="0/1/2", genes=genes, pheno=trait, window=0)["y0"]

    for name, values in (("hard calls", calls), ("dosages", imputed(calls, 0.8, rng)[0])):
        compare(name, scan(values), scan(np.clip(values + rng.uniform(-1e-4, 1e-4, values.shape), 0, 2)))


def main() -> None:
    checks = {check.__name__: check for check in (maize, potato, dosages, continuity)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("data", type=Path)
    parser.add_argument("--traits", type=int, default=30)
    parser.add_argument("--chr", help="maize: scan only these chromosomes")
    parser.add_argument("--explained", type=float, default=0.12, help="dosages: the causal SNP's share")
    parser.add_argument("--alpha", type=float, default=1e-5)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    checks[args.check](args.data, args)


if __name__ == "__main__":
    main()
