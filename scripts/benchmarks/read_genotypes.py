"""Time and peak memory of reading each text format, beside PLINK 2's import of the same VCF.

python scripts/benchmarks/read_genotypes.py --snps 1000000 --samples 500 --formats hapmap
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HAPMAP = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode"
VCF = "##fileformat=VCFv4.2\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT"
DEPTHS = [
    f"{gt}:{a},{b}:{a + b}" for gt in ("0/0", "0/1", "1/1") for a in range(10, 40) for b in range(10, 40)
]
# The header, what comes before a row's calls, and the calls to draw from
FORMATS = {
    "hapmap": (HAPMAP, "S{i} A/G {chrom} {i} + NA NA NA NA NA NA", ["AA"] * 12 + ["GG"] * 6 + ["AG", "NN"]),
    "numeric": ("snp chrom pos", "S{i} {chrom} {i}", ["0", "1", "2"]),
    "vcf": (VCF, "{chrom} {i} S{i} A G . PASS . GT", ["0/0", "0/1", "1/1"]),
    "vcf_depths": (VCF, "{chrom} {i} S{i} A G . PASS . GT:AD:DP", DEPTHS),
    "vcf_dosages": (
        VCF,
        "{chrom} {i} S{i} A G . PASS . GT:DS",
        [f"{('0/0', '0/1', '1/1')[round(x)]}:{x:.3f}" for x in np.linspace(0, 2, 2001)],
    ),
}


def write(path: Path, name: str, n_snps: int, n_samples: int) -> None:
    header, start, words = FORMATS[name]
    rng = np.random.default_rng(0)
    rows = ["\t".join(row) for row in rng.choice(words, (min(n_snps, 5000), n_samples)).tolist()]
    start = start.replace(" ", "\t")
    with open(path, "w") as stream:
        print(header.replace(" ", "\t"), *(f"L{i}" for i in range(n_samples)), sep="\t", file=stream)
        for i in range(n_snps):
            stream.write(f"{start.format(i=i + 1, chrom=1 + 10 * i // n_snps)}\t{rows[i % len(rows)]}\n")


def measure(command: list[str]) -> str:
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        return "failed"
    return f"{usage.ru_utime + usage.ru_stime:.1f} CPU s, {usage.ru_maxrss / 1024:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snps", type=int, default=50_000)
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    args = parser.parse_args()
    read = "import sys, gwaskpsi.io.genotypes as g; g.open_genotypes(genotypes=sys.argv[1])"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "panel.txt")
        for name in args.formats:
            write(path, name, args.snps, args.samples)
            line = f"{name}: {path.stat().st_size / 1e6:.0f} MB of text, "
            line += measure([sys.executable, "-c", read, str(path)])
            if name in ("vcf", "vcf_depths") and shutil.which("plink2"):
                options = ["--threads", "1", "--memory", "640", "--make-pgen", "--out", f"{folder}/peer"]
                line += "; plink2: " + measure(["plink2", "--vcf", str(path), *options])
            print(line, flush=True)


if __name__ == "__main__":
    main()
