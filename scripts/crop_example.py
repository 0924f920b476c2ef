"""Write the tutorial's simulated crop: a HapMap file, a GFF3 annotation and a field trial.

python scripts/crop_example.py data
"""

import gzip
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from bed_reader import open_bed

from gwaskpsi.simulation import Design, simulate

DESIGN = Design(
    samples=200, snps=2400, genes=160, chromosomes=5, spacing=1500, inbred=True, planted=2, effect=0.2
)
HAPMAP_EXTRAS = ["assembly#", "center", "protLSID", "assayLSID", "panelLSID", "QCcode"]
SITES = {"North": 7.0, "South": 8.5}  # mean yield, in t/ha


def write_crop(folder: Path) -> None:
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as scratch:
        panel = simulate(Path(scratch) / "crop", DESIGN)
        bed = open_bed(f"{panel.bfile}.bed")
        calls = np.where(bed.read().T == 2, "A", "G")
        sites = {
            "rs#": bed.sid,
            "alleles": "A/G",
            "chrom": bed.chromosome,
            "pos": bed.bp_position,
            "strand": "+",
        }
        genes, values = pd.read_csv(panel.genes, sep="\t"), pd.read_csv(panel.pheno, sep="\t")["trait"]
    lines = [f"L{number + 1:03d}" for number in range(DESIGN.samples)]

    calls[rng.random(calls.shape) < 0.01] = "N"
    hapmap = pd.DataFrame(sites | dict.fromkeys(HAPMAP_EXTRAS, "NA")).join(pd.DataFrame(calls, columns=lines))
    text = hapmap.to_csv(sep="\t", index=False, lineterminator="\n")
    (folder / "crop.hmp.txt.gz").write_bytes(gzip.compress(text.encode(), mtime=0))

    features = [
        f"Chr{gene.chrom}\t.\tgene\t{gene.start}\t{gene.end}\t.\t{gene.strand}\t.\t"
        f"ID={gene.gene};Name={gene.name};description={gene.description}\n"
        for gene in genes.itertuples()
    ]
    (folder / "crop.gff3").write_bytes("".join(["##gff-version 3\n", *features]).encode())

    plots = pd.concat(
        pd.DataFrame(
            {"line": lines, "site": site, "rep": rep, "yield": mean + rng.normal(0, 0.2) + 0.8 * values}
        )
        for site, mean in SITES.items()
        for rep in (1, 2)
    )
    plots["yield"] += rng.normal(0, 0.5, len(plots))
    plots = plots[rng.random(len(plots)) > 0.05]  # some plots failed
    plots.to_csv(folder / "crop.trial.csv", index=False, float_format="%.2f", lineterminator="\n")
    panel.planted.to_csv(folder / "crop.planted.tsv", sep="\t", index=False, lineterminator="\n")


if __name__ == "__main__":
    write_crop(Path(sys.argv[1]))
