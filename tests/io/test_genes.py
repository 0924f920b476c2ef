"""Annotations, chromosome names, windows, gene lists and SNP sets."""

import gzip
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gwaskpsi.errors import InputError
from gwaskpsi.io import chromosomes

from .panels import GENES, Folder, make_panel, read_all, tsv, windows

HEADER = ("gene", "name", "chrom", "start", "end", "strand")
# G1 starts at 1001 and G2 at 9001, one base past a SNP: a start that is off by one changes these.
WINDOWS = {
    gene: [pos for pos in range(500, 20001, 500) if start - 2000 <= pos <= end + 2000]
    for gene, _, _, start, end, _ in GENES
}


def features(kind, attributes, chrom="{chrom}"):
    rows = [dict(zip(HEADER, gene, strict=True)) for gene in GENES]
    return tsv(
        (chrom.format(**r), "src", kind, r["start"], r["end"], ".", r["strand"], ".", attributes.format(**r))
        for r in rows
    )


def exons(gene, name, chrom, start, end, strand):
    attributes = f'transcript_id "{gene}.1"; note "a; b"; gene_id "{gene}"; gene_name "{name}";'
    return tsv(
        (chrom, "src", "exon", a, b, ".", strand, ".", attributes)
        for a, b in ((end - 9, end), (start, start + 9))
    )


TAIR = (
    "Chr1\tTAIR10\tchromosome\t1\t20000\t.\t.\t.\tID=Chr1;Name=Chr1\n"
    + features("gene", "ID={gene};Note=protein_coding_gene;symbol={name};Name={gene}", "Chr{chrom}")
    + features("mRNA", "ID={gene}.1;Parent={gene}", "Chr{chrom}")
)
ENSEMBL = "##gff-version 3\n#!genome-build x\n" + features(
    "ncRNA_gene", "ID=gene:{gene};Name={name};description=a kinase%3B putative;gene_id={gene}"
).replace("\n", "\n###\n")
NCBI = (
    "##gff-version 3\n"
    + tsv(
        (name, "RefSeq", "region", 1, 20000, ".", "+", ".", f"ID={name};chromosome={chrom};genome={kind}")
        for name, chrom, kind in (
            ("NW_1.1", 1, "genomic"),
            ("NC_071.9", 1, "chromosome"),
            ("NC_072.9", 2, "chromosome"),
        )
    )
    + features("gene", "ID=gene-{gene};Name={name};gbkey=Gene;locus_tag={gene}", "NC_07{chrom}.9")
)
GTF = features(
    "gene", 'gene_id "{gene}"; description "x; gene_name y"; gene_name "{name}"; level 2;', "chr{chrom}"
)
BED = [(chrom, start - 1, end, gene, 0, strand) for gene, _, chrom, start, end, strand in GENES]
BIOMART = [
    ("Gene stable ID", "Transcript stable ID", "Gene name", "Chromosome/scaffold name", "Gene start (bp)")
    + ("Gene end (bp)", "Strand"),
    *((g, f"{g}.{i}", *rest, f"{strand}1".strip("+")) for g, *rest, strand in GENES for i in (1, 2)),
]
WITH_SYMBOLS = {
    "TAIR": ("a.gff", TAIR),
    "Ensembl": ("a.gff3.gz", gzip.compress(ENSEMBL.encode())),
    "NCBI": ("a.gff", NCBI),
    "FASTA tail": ("a.gff3", ENSEMBL + "##FASTA\n>1\nACGT\n"),
    "GFF3 with CRLF and Latin-1": (
        "a.txt",
        ENSEMBL.replace("\n", "\r\n").replace("kin", "ké").encode("latin-1"),
    ),
    "GFF3 of transcripts": ("a.gff", features("mRNA", "ID={gene};Name={name}")),
    "GTF": ("a.gtf", GTF),
    "GTF without gene rows": ("a.gtf", "".join(exons(*gene) for gene in GENES)),
    "MAGMA": ("a.gene.loc", tsv((g, c, s, e, strand, name) for g, name, c, s, e, strand in GENES)),
    "BioMart": ("mart_export.txt", tsv(BIOMART, ",")),
    "title and capitals": ("a.csv", "Genes;;;;;\n" + tsv([map(str.upper, HEADER), *GENES[::-1]], ";")),
    "thousands": ("a.tsv", tsv([HEADER, *((*g[:3], f"{g[3]:,}", f"{g[4]:.3e}", g[5]) for g in GENES)])),
    "ends swapped on the reverse strand": (
        "a.tsv",
        tsv([HEADER, *((*g[:3], g[4], g[3], g[5]) if g[5] == "-" else g for g in GENES)]),
    ),
    "DataFrame": pd.DataFrame(GENES, columns=HEADER).astype({"chrom": float}).set_index("gene"),
}
WITHOUT_SYMBOLS = {
    "bare ids": ("a.gtf", features("gene", "{gene}") + features("transcript", "{gene}.t1")),
    "BRAKER": (
        "a.gtf",
        features("gene", "{gene}") + features("CDS", 'transcript_id "t"; gene_id "file_1_{gene}";'),
    ),
    "transcripts with parents": ("a.gff", features("mRNA", "ID=a{gene};Parent=gene:{gene};Name=x") * 2),
    "isoforms without parents": ("a.gff", features("mRNA", "ID={gene}.1") + features("mRNA", "ID={gene}.2")),
    "children first, with a gene's type": (
        "a.gff",
        features("pseudogene", "ID=t{gene};Parent=gene:{gene}") + features("pseudogene", "ID=gene:{gene}"),
    ),
    "transcripts that name no gene": (
        "a.gff",
        features("gene", "ID={gene}") + features("mRNA", "ID=rna{start}"),
    ),
    "some genes without a row": (
        "a.gff",
        features("gene", "ID={gene}").split("\n", 1)[1] + features("mRNA", "ID={gene}.1;Parent={gene}"),
    ),
    "Phytozome": ("a.gff", features("gene", "ID={gene}.Wm82.a2.v1;Name={gene}")),
    "BED6": ("a.txt", tsv(BED)),
    "BED4": ("a.bed.gz", gzip.compress(tsv(row[:4] for row in BED).encode())),
    "BED with a track line": ("a.txt", 'track name="my genes"\n' + tsv(row[:4] for row in BED)),
    "BED with a header": ("a.bed", tsv([("#chrom", "start", "end", "name"), *(row[:4] for row in BED)])),
    "UCSC names": ("a.tsv", tsv([("chrom", "chromStart", "chromEnd", "name"), *(row[:4] for row in BED)])),
    "glist": ("glist-hg19", tsv(((c, s, e, g) for g, _, c, s, e, _ in GENES), " ")),
    "MAGMA of four columns": ("a.loc", tsv((g, c, s, e) for g, _, c, s, e, _ in GENES)),
}


@pytest.mark.parametrize("form", WITH_SYMBOLS | WITHOUT_SYMBOLS)
def test_every_format_gives_the_same_windows(folder, form):
    study = folder.load(genes=(WITH_SYMBOLS | WITHOUT_SYMBOLS)[form])
    assert windows(study) == WINDOWS
    columns = list(HEADER) if form in WITH_SYMBOLS else ["gene", "chrom", "start", "end"]
    assert (
        study.genes[columns].to_numpy().tolist()
        == pd.DataFrame(GENES, columns=HEADER)[columns].to_numpy().tolist()
    )
    assert study.notes == []


def test_descriptions_are_unescaped(folder):
    assert set(folder.load(genes=ENSEMBL).genes["description"]) == {"a kinase; putative"}
    assert set(folder.load(genes=GTF).genes["description"]) == {"x; gene_name y"}


def test_numeric_ids_tell_magma_from_glist(folder):
    expected = {str(100 + i): window for i, window in enumerate(WINDOWS.values())}
    magma = [(100 + i, *gene[2:5]) for i, gene in enumerate(GENES)]
    assert windows(folder.load(genes=tsv(magma))) == expected
    assert windows(folder.load(genes=tsv(((*row[1:], row[0]) for row in magma), " "))) == expected


def test_four_tabbed_columns_say_how_they_were_read(folder):
    assert "If it is BED, end its name in .bed" in folder.load(genes=tsv(row[:4] for row in BED)).notes[0]


def test_an_id_at_two_places_is_two_genes(folder):
    study = folder.load(genes=tsv(((c, s, e, name) for _, name, c, s, e, _ in GENES), " "))
    assert list(windows(study)) == ["ALPHA", "BETA", "TWIN:2:4001", "TWIN:2:14001"]
    assert list(windows(study).values()) == list(WINDOWS.values())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (tsv([HEADER, ("G", "g", 1, "soon", 9, "+")]), "line 2: the start 'soon' is not a position"),
        (
            tsv([HEADER, ("G", "g", 1, 90, 9, "+")]),
            "line 2: a gene needs a chromosome, and a start not after",
        ),
        (tsv([("gene", "chrom", "left", "right"), ("G", 1, 5, 9)]), "cannot tell its columns"),
        (tsv([("chrom", "start", "end", "score"), (1, 5, 9, 3)]), "names the genes"),
        ("G1\nG2\n", "cannot tell its columns"),
        (ENSEMBL[:-90], "line 9: . columns where GFF and GTF have nine"),
        (features("repeat", "ID=x"), "has no gene: its features are repeat"),
        (gzip.compress(ENSEMBL.encode())[:-20], "gzip data are damaged"),
        (
            GTF.replace("chr", "NC_00"),
            "The genes are on NC_001, NC_002; the SNPs are on 1, 2. Give --chr-map",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_annotations_that_cannot_be_used(folder, text, message):
    with pytest.raises(InputError, match=f"given_genes.txt.*{message}"):
        folder.load(genes=text)


@pytest.mark.parametrize(
    ("snps", "genes"),
    [
        (("Chr1", "Chr2"), ("1", "2")),
        (("01", "02"), ("chr1", "chr2")),
        (("chr1H", "chr2H"), ("1H", "2H")),
        (("3A", "3B"), ("Chr3a", "Chr3b")),
        (("scaffold_9", "scaffold_10"), ("Scaffold_009", "Scaffold_010")),
        (("29", "30"), ("chr29", "chr30")),
        (("22", "23"), ("chr22", "chrX")),
        (("chr22", "chrX"), ("22", "23")),
        (("1", "chr1"), ("1", "chr1")),
    ],
)
def test_chromosomes_are_matched_and_spelt_as_in_the_genotypes(tmp_path, snps, genes):
    folder = Folder(tmp_path, make_panel().with_chromosomes(dict(zip("12", snps, strict=True))))
    study = folder.load(genes=tsv([HEADER, *((*g[:2], genes[int(g[2]) - 1], *g[3:]) for g in GENES)]))
    assert windows(study) == WINDOWS
    assert study.genes["chrom"].tolist() == [snps[0]] * 2 + [snps[1]] * 2
    assert any("PLINK's numbering" in note for note in study.notes) == ("23" in snps + genes)


def test_chromosomes_that_differ_are_never_merged():
    assert chromosomes.match(["1", "chr1"], ["Chr1"]) == {}
    assert chromosomes.match(["1", "chr1"], ["1"]) == {"1": "1"}
    assert chromosomes.match(["1", "10", "1A"], ["100", "1B", "010"]) == {"10": "010"}
    cattle = [*map(str, range(1, 30)), "X"]
    assert chromosomes.match(cattle, ["23"]) == {"23": "23"}
    assert chromosomes.match(cattle, ["23", "30"]) == {"23": "23", "X": "30"}
    assert chromosomes.match(["1", "X"], [*map(str, range(1, 30))]) == {"1": "1"}
    assert chromosomes.match([*map(str, range(1, 20)), "X"], ["20"]) == {"X": "20"}
    assert chromosomes.match(["7", "21", "X"], ["7", "22"]) == {"7": "7"}
    assert chromosomes.match(["7", "21", "X"], ["7", "23"]) == {"7": "7", "X": "23"}
    for last in (2, 23, 24, 26):  # the annotation is cut short, so its X may follow any of these autosomes
        assert chromosomes.match(["1", "X"], [*map(str, range(1, last + 1))]) == {"1": "1"}
    human = [*map(str, range(1, 23)), "X", "Y", "chrM"]
    assert chromosomes.match(human, ["23", "24", "26"]) == {"X": "23", "Y": "24", "chrM": "26"}
    assert chromosomes.match(["ChrC", "ChrM"], ["Pt", "Mt"]) == {"ChrC": "Pt", "ChrM": "Mt"}
    assert chromosomes.in_order(["X", "scaf2", "10", "2", "scaf10"]) == ["2", "10", "X", "scaf2", "scaf10"]


def test_genes_on_other_chromosomes_stay_with_empty_windows(folder):
    study = folder.load(genes=tsv([HEADER, *GENES, ("G5", "", "Pt", 5, 9, "+")]))
    assert windows(study) == WINDOWS | {"G5": []}
    assert "1 genes are on chromosomes without SNPs (Pt)" in study.notes[0]


def test_another_assembly_is_noticed(folder):
    def tiled(scale):
        rows = ((f"g{c}.{p}", c, p * scale, p * scale + 50) for c in "12" for p in range(300, 20000, 700))
        return tsv([("gene", "chrom", "start", "end"), *rows])

    assert folder.load(genes=tiled(1)).notes == []
    assert "different assemblies: on 1 the genes end at 39,850" in folder.load(genes=tiled(2)).notes[0]
    stated = folder.load(
        genes="##gff-version 3\n##sequence-region 2 1 18000\n" + features("gene", "ID={gene}")
    )
    assert "2 is 18,000 bases long but has a SNP at 20,000" in stated.notes[0]


def test_windows_follow_the_strand(folder):
    study = folder.load(upstream=1000, downstream=0)
    assert windows(study)["G3"] == list(range(3500, 6001, 500))
    assert windows(study)["G4"] == list(range(14500, 16001, 500))
    assert np.transpose(study.bounds())[[0, 3]].tolist() == [[1, 3000], [14001, 16000]]
    assert "4 genes have no strand" in folder.load(genes=WITHOUT_SYMBOLS["glist"], upstream=1).notes[0]


def test_members_are_the_kept_snps_within_each_window(tmp_path):
    rng = np.random.default_rng(0)
    panel = make_panel()
    panel = replace(panel, bim=[(*row[:3], rng.integers(1, 200), *row[4:]) for row in panel.bim])
    genes = pd.DataFrame(
        {"gene": range(100), "chrom": rng.integers(1, 4, 100), "start": rng.integers(1, 200, 100)}
    )
    genes = genes.assign(end=genes["start"] + rng.integers(0, 9, 100), strand=rng.choice(["+", "-"], 100))
    study, kept = Folder(tmp_path, panel).load(genes=genes, upstream=7, downstream=2), rng.random(80) < 0.7
    snps = study.genotypes.snps
    for gene, members in zip(study.genes.itertuples(), study.members(kept), strict=True):
        left, right = (7, 2) if gene.strand == "+" else (2, 7)
        inside = (
            kept & (snps["chrom"] == gene.chrom) & snps["pos"].between(gene.start - left, gene.end + right)
        )
        assert members.tolist() == np.flatnonzero(inside).tolist()


@pytest.mark.parametrize(
    "listed",
    [
        "G1\nG2\n",
        "g1\r\ng2",
        "G1.1\nG1.2\ng2.1\n",
        "alpha\nBETA\n",
        "Gene ID\nG1\n\nG2\n",
        "G1, G2",
        "G1 a kinase like G3\nG2 no more\n",
        "rank;gene;near\n1;G2;G3\n2;G1;G3\n",
        "G1\tALPHA\t0.01\nG2\tBETA\t0.02\n",
        ["G2", "G1"],
        pd.DataFrame({"gene": ["G1", "G2"]}),
    ],
    ids=repr,
)
def test_forms_of_a_gene_list(folder, listed):
    study = folder.load(gene_list=listed)
    assert study.requested.tolist() == [True, True, False, False]
    assert study.notes == []


def test_a_gene_list_reports_what_it_cannot_match(folder):
    study = folder.load(gene_list="G9\nG1\nTWIN\n")
    assert study.requested.tolist() == [True, False, False, False]
    assert study.counts["gene_list"]["unknown"] == ["G9"]
    assert "TWIN (G3 or G4)" in study.notes[0] and "G9" in study.notes[1]
    with pytest.raises(InputError, match="It has X1, X2; the annotation has G1, G2"):
        folder.load(gene_list="X1\nX2\n")


def test_a_list_without_versions_matches_versioned_ids(folder):
    genes = tsv([HEADER, *((f"{gene}.14", *rest) for gene, *rest in GENES)])
    assert folder.load(genes=genes, gene_list="G2\nG3.12").requested.tolist() == [False, True, True, False]


def test_chr_chooses_genes_and_keeps_every_snp(folder):
    study = folder.load(chromosomes="chr2")
    assert study.requested.tolist() == [False, False, True, True] and len(study.genotypes.snps) == 80
    assert folder.load(chromosomes="1-22").requested.all()
    with pytest.raises(InputError, match="--chr 7: .* only the chromosomes 1, 2"):
        folder.load(chromosomes="1,7")
    with pytest.raises(InputError, match="No requested gene is on --chr 2"):
        folder.load(chromosomes="2", gene_list="G1")


@pytest.mark.parametrize(
    "sets",
    [
        "G1 rs5\nG1 rs1\nB rs41\nB rs42\nB rs50\n",
        "set,snp\nB,rs41\nG1,rs5\nG1,rs1\nB,rs42\nB,rs50\nB,rs50\n",
        "G1\trs1\tchr1:3000\nB\trs41\trs42\trs50\n",
        "G1\nrs1\nrs5\nEND\n\nB\nrs41\nrs42\nrs50\nEND\n",
        "G1 1 1000 rs1,rs5\nB 2 1000 rs41,rs42,rs50\n",
        "# window_up = 0\nG1\t1:1000:3000\trs1\trs5\nB\t2:1000:5500\trs41\trs42\trs50\n",
        pd.DataFrame({"a": ["G1"] * 2 + ["B"] * 3, "b": ["rs1", "rs5", "rs41", "rs42", "rs50"]}),
    ],
    ids=["pairs", "header", "lines", "PLINK", "regenie", "MAGMA", "DataFrame"],
)
def test_forms_of_sets(folder, sets):
    study = folder.load(sets=sets)
    assert windows(study) == {"G1": [1000, 3000], "B": [1000, 1500, 5500]}
    assert study.genes[["name", "chrom"]].to_numpy().tolist() == [["ALPHA", "1"], ["B", "2"]]
    assert np.transpose(study.bounds()).tolist() == [[1000, 3000], [1000, 5500]]
    assert study.notes == []


def test_sets_with_unknown_snps_or_several_chromosomes(folder):
    study = folder.load(genes=None, sets="wide rs0 rs41 rs42 rs999\nempty rs998\n")
    assert windows(study) == {"wide": [500, 1000, 1500], "empty": []}
    assert study.genes["chrom"][0] == "2"
    assert "(rs999, rs998)" in study.notes[0] and "span chromosomes (wide)" in study.notes[1]
    with pytest.raises(InputError, match="no SNP matches.* It has x; the genotypes have rs0"):
        folder.load(sets="a x")


def test_copies_that_share_an_id_stay_apart_and_numbered_transcripts_are_genes(folder):
    copies = tsv((1, "s", "gene", start, start + 99, ".", "+", ".", "ID=G") for start in (1001, 9001))
    assert folder.load(genes=copies).genes["gene"].tolist() == ["G:1:1001", "G:1:9001"]
    numbered = features("mRNA", "ID=scaffold{chrom}.{start}")
    assert list(windows(folder.load(genes=numbered)).values()) == list(WINDOWS.values())
    assert folder.load(genes=numbered).genes["gene"][0] == "scaffold1.1001"


@pytest.mark.parametrize(
    "listed",
    [
        "PHT1;4\nPIP1;2\n",
        "PHT1;4, pip1;2",
        "PHT1;4;PIP1;2",
        "G1\nPIP1;2\n",
        "gene;p\nPHT1;4;2\nG2;3\n",
        ["PHT1;4", "PIP1;2"],
    ],
    ids=repr,
)
def test_symbols_keep_their_semicolon(folder, listed):
    genes = (
        features("gene", "ID={gene};Name={name};Note=x")
        .replace("ALPHA", "PHT1;4")
        .replace("BETA", "PIP1%3B2")
    )
    study = folder.load(genes=genes.replace("TWIN", "PHT1", 1), gene_list=listed)
    assert study.requested.tolist() == [True, True, False, False] and study.notes == []
    assert list(windows(folder.load(genes=None, sets="PHT1;4 rs1\nPHT1;4 rs2\n"))) == ["PHT1;4"]


def test_a_map_renames_and_joins_chromosomes(folder):
    renamed = tsv([HEADER, *((*g[:2], {"1": "II", "2": "I"}[g[2]], *g[3:]) for g in GENES)])
    for chr_map in ("snps,genes\n1,II\nchr2,I\n", {1: "II", 2: "I"}):
        study = folder.load(genes=renamed, chr_map=chr_map, chromosomes="I")
        assert windows(study) == WINDOWS and study.requested.tolist() == [False, False, True, True]
    shift = 3_000_000_000
    joined = tsv(
        [HEADER, *((*g[:2], "1A", *(p + shift * (g[2] == "1") for p in g[3:5]), g[5]) for g in GENES)]
    )
    study, clean = folder.load(genes=joined, chr_map=f"1 1A {shift}\n2 1A 0\n"), folder.load()
    assert windows(study) == WINDOWS | {g: [pos + shift for pos in WINDOWS[g]] for g in ("G1", "G2")}
    np.testing.assert_array_equal(read_all(study.genotypes), np.roll(read_all(clean.genotypes), 40, axis=1))
    for chr_map, message in (
        ("1 1A\n2 1A\n", "start at the same place"),
        ("1A 1\n", "genotypes' name first"),
    ):
        with pytest.raises(InputError, match=message):
            folder.load(genes=joined, chr_map=chr_map)


@pytest.mark.parametrize(
    ("options", "requested", "scope"),
    [
        ({}, "G1 G2 G3 G4", None),
        ({"chromosomes": "1-2"}, "G1 G2 G3 G4", None),
        ({"genes": tsv([HEADER, GENES[0]]), "window": 0}, "G1", "a list of 1 gene"),
        ({"chromosomes": "2"}, "G3 G4", "chromosome 2"),
        ({"gene_list": ["G1", "G4"]}, "G1 G4", "a list of 2 genes"),
        ({"region": "chr1:3000-9000"}, "G1", "the region chr1:3000-9000"),
        ({"region": ["1:3001-9001", "2:5kb-6kb"]}, "G2 G3", "2 regions"),
    ],
)
def test_what_is_requested_and_how_it_is_described(folder, options, requested, scope):
    study = folder.load(**options)
    assert (" ".join(study.genes["gene"][study.requested]), study.scope) == (requested, scope)


@pytest.mark.parametrize(("second", "n_genes"), [("T1", 2), ("T1_2", 2), ("T2", 1)])
def test_neighbouring_transcripts_are_copies_only_if_their_ids_say_so(folder, second, n_genes):
    rows = [
        (1, "s", "transcript", start, start + 99, ".", "+", ".", f'gene_id "G"; transcript_id "{name}";')
        for start, name in ((1001, "T1"), (2001, second))
    ]
    assert len(folder.load(genes=tsv(rows)).genes) == n_genes
