"""The top genes of all traits in a folder, corrected for the whole study."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from gwaskpsi.results.derived import register_derived
from gwaskpsi.results.folder import RUN, SUMMARY, read_record
from gwaskpsi.results.storage import LOCK, remove_temporaries, write_text
from gwaskpsi.results.tsv import read_table, to_text

TOP_GENES = 5
GENE_COLUMNS = ["rank", "gene", "name", "chrom", "start", "end", "p", "neg_log10_p", "p_bonferroni"]


def write_summary(out: Path) -> None:
    """With several finished traits, list the significant genes of each, and at least its best few.

    `p_study` is Bonferroni's correction for the independent tests in all those traits. A joint scan is not
    one of them, and has none.

    Parameters
    ----------
    out : Path
    """
    with FileLock(out / LOCK):
        remove_temporaries(out)
        records = {file.parent: read_record(file.parent) for file in sorted(out.glob(f"*/{RUN}"))}
        records = {folder: record for folder, record in records.items() if record["finished"]}
        if len(records) < 2:
            return
        parts, study = [], _study_tests(records.values())
        for folder, record in records.items():
            top = read_table(folder / "genes.tsv", rows=max(TOP_GENES, record["n_significant"]))
            facts = {
                "trait": record["trait"],
                "n": record["n_samples"],
                "n_corrected": record["n_corrected"],
                "lambda_gc": record["lambda_gc"].get("skat"),
            }
            tests = np.nan if "joint" in record else study
            top = top.dropna(subset="p").assign(**facts, p_study=np.minimum(top["p"].dropna() * tests, 1))
            parts.append(top.reindex(columns=[*facts, *GENE_COLUMNS, "p_study", "p_genome"]))
        summary = pd.concat(parts).sort_values("neg_log10_p", ascending=False, kind="stable")
        register_derived(out, [out / SUMMARY])
        write_text(out / SUMMARY, to_text(summary))


def _own_tests(record: dict[str, Any]) -> float:
    """The number of tests that a trait's own correction counts."""
    genome = record["settings"].get("correction") == "genome"
    return record.get("n_effective", record["n_corrected"]) if genome else record["n_corrected"]


def _study_tests(records: Iterable[dict[str, Any]]) -> float:
    """Those of all traits. Traits that were tested jointly count as their effective number; others, fully."""
    tests, shares = {}, {}
    for record in records:
        if joint := record.get("joint"):
            shares = dict.fromkeys(joint["traits"], joint["n_effective"] / len(joint["traits"]))
        else:
            tests[record["trait"]] = _own_tests(record)
    return sum(count * shares.get(trait, 1) for trait, count in tests.items())
