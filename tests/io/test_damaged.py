"""Whatever is done to a file, reading it ends in a usable result or in our own error."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gwaskpsi.check import check_study
from gwaskpsi.errors import InputError

from . import test_genes as genes
from . import test_kinship as kinship
from . import test_sheets as sheets
from .panels import GENES, Folder, tsv, write

PANEL = sheets.PANEL
NUMERIC = tsv(
    [("snp", "chrom", "pos", *PANEL.ids)]
    + [(row[1], row[0], row[3], *calls) for row, calls in zip(PANEL.bim, PANEL.calls.T, strict=True)],
    ",",
)
FILES = {
    "pheno": [
        sheets.FORMS[form] for form in ("title", "semicolons and decimal commas", "quoted", "R row names")
    ]
    + [tsv(sheets.ROWS), gzip.compress(tsv(sheets.SHEET).encode()), sheets.FORMS["workbook"][1]],
    "covar": [sheets.covariates(age=sheets.AGE, site=sheets.SITE).to_csv(index=False)],
    "genes": [genes.NCBI, genes.GTF, tsv(genes.BED), tsv(genes.BIOMART, ","), tsv([genes.HEADER, *GENES])]
    + [genes.WITH_SYMBOLS["MAGMA"][1]],
    "gene_list": ["gene\tsymbol\nG1\tALPHA\nG3\tTWIN\n", "G1\ng2.1\n"],
    "sets": ["A rs1 rs2\nB rs41 1:500\n", "A\nrs1\nEND\nB\nrs2\nrs50\nEND\n", "A 1 5 rs1,rs2\n"],
    "kinship": [kinship.TABLE.round(2).to_csv()],
    "keep": [tsv(PANEL.fam)],
    "vcf": [PANEL.vcf_text(), PANEL.vcf_text("GT:DS", lambda x: f"./.:{x}")],
    "genotypes": [tsv(PANEL.hapmap()), NUMERIC],
    "effects": ["snp,gene,consequence\nrs1,G1,stop_gained\n1:1500,G1,missense_variant\n"],
    ".bim": [tsv(PANEL.bim)],
    ".fam": [tsv((*ids, 0, 0, 0, -9) for ids in PANEL.fam)],
    ".bed": [b""],
}
DEBRIS = [
    *'\t\n\r ,;"#.-=:%e0',
    "\t\t",
    "NA",
    "-9",
    "1e999",
    "9" * 30,
    "²",
    "\0",
    "\u2028",
    "IID",
    "END",
    "S000",
]

places = st.floats(0, 1) | st.floats(0, 0.03)
edits = st.lists(
    st.tuples(
        st.sampled_from(["insert", "replace", "cut", "truncate", "repeat line", "drop line", "set cell"]),
        places,
        st.sampled_from(DEBRIS).map(str.encode) | st.binary(max_size=4),
    ),
    min_size=1,
    max_size=4,
)


def damage(data, edits):
    for kind, place, debris in edits:
        at, lines = int(place * len(data)), data.split(b"\n")
        line = min(int(place * len(lines)), len(lines) - 1)
        cells = lines[line].split(b"\t")
        cells[at % len(cells)] = debris
        data = {
            "insert": data[:at] + debris + data[at:],
            "replace": data[:at] + debris + data[at + len(debris) :],
            "cut": data[:at] + data[at + 9 * len(debris) :],
            "truncate": data[:at],
            "repeat line": b"\n".join(lines[: line + 1] + lines[line:]),
            "drop line": b"\n".join(lines[:line] + lines[line + 1 :]),
            "set cell": b"\n".join([*lines[:line], b"\t".join(cells), *lines[line + 1 :]]),
        }[kind]
    return data


def assert_usable(study):
    assert study.genes["gene"].is_unique and (study.genes["start"] <= study.genes["end"]).all()
    assert study.genotypes.snps["snp"].is_unique and study.requested.any()
    for trait in study.traits.values():
        assert pd.Index(trait.samples).is_unique and len(trait.samples) == len(trait.y) == len(
            trait.covariates
        )
        assert np.isfinite(trait.y).all() and np.isfinite(trait.covariates).all() and trait.y.std() > 0
        assert trait.kinship is None or np.isfinite(trait.kinship).all()
    assert "Work ahead" in check_study(study)


@pytest.mark.parametrize("role", FILES)
def test_damage_ends_in_a_result_or_our_error(tmp_path, role, examples=40):
    folder = Folder(tmp_path)
    originals = [(tmp_path / "panel.bed").read_bytes()] if role == ".bed" else FILES[role]

    @settings(max_examples=examples, derandomize=True, deadline=None, database=None)
    @given(st.sampled_from(range(len(originals))), edits, st.booleans())
    def attempt(which, edits, lenient):
        original = originals[which]
        data = damage(original.encode() if isinstance(original, str) else original, edits)
        path = write(tmp_path / (f"panel{role}" if role[0] == "." else "damaged"), data)
        options = {} if role[0] == "." else {role: path}
        try:
            study = folder.load(
                **options, trait="all", row_order=lenient, average_replicates=lenient, window=4000
            )
        except InputError as error:
            assert str(tmp_path) in str(error)
        else:
            assert_usable(study)

    attempt()
