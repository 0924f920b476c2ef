"""The real Arabidopsis panel, where it lies beside the checkout."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gwaskpsi.settings import Settings
from gwaskpsi.study import Sources, load_study

DATA = Path(__file__).parents[3] / "shared" / "athaliana"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="needs the Arabidopsis data")


def test_the_case_study_has_its_snps_and_every_trait_its_values():
    sources = Sources(
        bfile=DATA / "atwell84_dense",
        genes=DATA / "TAIR10_genes.tsv",
        gene_list=DATA / "candidates_mpipz174.txt",
        pheno=DATA / "phenotypes.tsv",
        trait="all",
    )
    study = load_study(sources, Settings.from_options(preset="paper"))
    members = study.members(study.snp_filter(study.traits["FT_GH"]).kept)
    candidates = [members[gene] for gene in np.flatnonzero(study.requested)]
    assert (len(study.genes), len(candidates)) == (28_496, 174)
    assert len(np.unique(np.concatenate(candidates))) == 9_885
    assert np.median([len(snps) for snps in candidates]) == 58

    sheet = pd.read_csv(sources.pheno, sep="\t", dtype={"IID": str}).set_index("IID").drop(columns="FID")
    sheet = sheet.loc[study.genotypes.samples["iid"]]
    assert list(study.traits) == list(sheet.columns)
    for name, trait in study.traits.items():
        assert len(trait.y) == sheet[name].count()
        assert trait.y == pytest.approx(sheet[name].to_numpy()[trait.samples]), name
