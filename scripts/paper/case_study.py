"""The case study of Slim et al. (2019) on any panel: Tables 3 to 5 and Figure 7 of their supplement.

It scans the genes with `--preset paper`. Given several seeds, it scans once with each, makes the tables from
the first, and reports how well each method agrees with itself between the first and the others.
"""

import argparse
import time
from pathlib import Path

import pandas as pd

import gwaskpsi
from gwaskpsi.reporting.agreement import heat_map, mds_map, tau_matrix
from gwaskpsi.reporting.style import save
from gwaskpsi.reporting.tables import GROUPS, significant_by_method
from gwaskpsi.results.concordance import kendall_tau
from gwaskpsi.results.folder import TraitResult
from gwaskpsi.runs.workers import allotted_cores
from gwaskpsi.settings import flag

INPUTS = ("bfile", "vcf", "pgen", "genes", "gene_list", "pheno", "trait", "covar", "alpha")


def write_case_study(result: TraitResult, out: Path) -> None:
    """Tables 3 and 4 with their heat maps, Table 5 and Figure 7."""
    taus = {}
    for number, group in ((3, "small"), (4, "large")):
        tau, title = tau_matrix(result.concordance, group), GROUPS[group].capitalize()
        _write(tau.reset_index(names="method"), out / f"table{number}.tsv")
        if len(tau):
            taus[title] = tau
            save(heat_map(tau, title), out / f"table{number}")
        else:
            print(f"Table {number} is empty: there are too few {GROUPS[group]} with more than one cluster.")
    _write(significant_by_method(result), out / "table5.tsv")
    if taus:
        save(mds_map(taus), out / "figure7")


def between_seeds(first: TraitResult, second: TraitResult) -> pd.DataFrame:
    """Each method's Kendall's tau with itself."""
    a, b = (r.tests.pivot(index="gene", columns="method", values="neg_log10_p") for r in (first, second))
    seed = second.run["settings"]["seed"]
    rows = [(method, seed, *kendall_tau(a[method].to_numpy(), b[method].to_numpy())) for method in a]
    return pd.DataFrame(rows, columns=["method", "seed", "tau", "n_genes"])


def _write(table: pd.DataFrame, path: Path) -> None:
    table.to_csv(path, sep="\t", index=False, na_rep="NA", float_format="%.3f")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in INPUTS:
        parser.add_argument(flag(name), help="as for gwaskpsi scan")
    parser.add_argument("--out", type=Path, required=True, help="folder for the scans, tables and figures")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--jobs", type=int, default=allotted_cores())
    options = parser.parse_args(arguments)
    inputs = {name: getattr(options, name) for name in INPUTS if getattr(options, name)}
    if options.trait and (options.trait == "all" or "," in options.trait):
        parser.error("give one --trait")

    results = []
    for seed in options.seeds:
        start, folder = time.perf_counter(), options.out / f"seed{seed}"
        try:
            (result,) = gwaskpsi.scan(
                **inputs, preset="paper", seed=seed, out=folder, jobs=options.jobs
            ).values()
        except (gwaskpsi.InputError, gwaskpsi.RunError) as error:
            raise SystemExit(str(error)) from None
        results.append(result)
        print(f"Seed {seed}: scanned in {time.perf_counter() - start:.0f} s.")
    first = results[0]
    print(
        f"{first.name}: {first.run['n_samples']} samples, {first.run['null']['n_pcs']} principal components, "
        f"{len(first.genes)} genes, {len(first.snps):,} SNPs, median {first.genes['n_snps'].median():g}."
    )
    write_case_study(first, options.out)
    if results[1:]:
        agreement = pd.concat([between_seeds(first, other) for other in results[1:]], ignore_index=True)
        _write(agreement, options.out / "seeds.tsv")
        for worst in agreement.dropna().nsmallest(1, "tau").itertuples():
            print(
                f"Between seeds, the lowest tau of a method with itself is {worst.tau:.3f} ({worst.method})."
            )
    print(f"Tables 3 to 5 and Figure 7 are in {options.out}")


if __name__ == "__main__":
    main()
