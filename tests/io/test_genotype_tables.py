"""HapMap and tables of numbers or letters, against the arrays that they were written from."""

import gzip
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gwaskpsi.errors import InputError
from gwaskpsi.io import calls, stream
from gwaskpsi.io.genotypes import open_genotypes

from .panels import read_all, tsv, write
from .test_genotypes import PANEL, assert_is_panel

HAPMAP = PANEL.hapmap()
MAP = pd.DataFrame([(row[1], row[0], row[3]) for row in PANEL.bim], columns=["SNP", "Chromosome", "Position"])
FRAME = pd.DataFrame(PANEL.calls, PANEL.ids, MAP["SNP"].tolist())
IUPAC = {"AG": "R", "CT": "Y", "CG": "S", "AT": "W", "GT": "K", "AC": "M"}
nan = np.nan


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(calls, "_CHUNK_CALLS", 1000)


def respelt(spell):
    return HAPMAP[:1] + [row[:11] + [spell(call) for call in row[11:]] for row in HAPMAP[1:]]


def short_table(rows):
    return tsv([("Marker", "Chrom", "Position", *(f"s{i}" for i in range(len(rows[0]))))]) + tsv(
        (f"m{i}", 1, i + 1, *row) for i, row in enumerate(rows)
    )


HAPMAPS = {
    "two letters": tsv(HAPMAP),
    "one letter": tsv(respelt(lambda call: IUPAC.get("".join(sorted(call)), call[0]))),
    "slashes": tsv(respelt("/".join)),
    "lower case": tsv(respelt(str.lower)),
    "dashes": tsv(respelt(lambda call: call.replace("N", "-"))),
    "blanks": tsv(respelt(lambda call: call.replace("N", ""))),
    "gzipped": gzip.compress(tsv(HAPMAP).encode()),
    "crlf": tsv(HAPMAP).replace("\n", "\r\n"),
    "cr": tsv(HAPMAP).replace("\n", "\r"),
    "trailing tabs": tsv(HAPMAP).replace("\n", "\t\n"),
    "utf-16": tsv(HAPMAP).encode("utf-16"),
    "bom": "\ufeff" + tsv(HAPMAP).rstrip(),
    "title": '"Maize, 2024",,,\n,,,\n' + tsv(HAPMAP, ",") + ",,,\n",
    "spaces": tsv(HAPMAP, " "),
    "csv from R": tsv([[f'"{cell}"' for cell in (i or "", *row)] for i, row in enumerate(HAPMAP)], ","),
    "wrong alleles": tsv(HAPMAP[:1] + [[row[0], "A/C", *row[2:]] for row in HAPMAP[1:]]),
    "fewer columns": tsv(row[:5] + row[11:] for row in HAPMAP),
    "as for GWASpoly": tsv(([row[0], *row[2:4], *row[11:]] for row in HAPMAP), ";"),
}


@pytest.mark.parametrize("form", HAPMAPS)
def test_forms_of_hapmap(tmp_path, form):
    genotypes = open_genotypes(genotypes=write(tmp_path / "x.txt", HAPMAPS[form]))
    assert_is_panel(genotypes)
    assert genotypes.snps["snp"].tolist() == MAP["SNP"].tolist() and genotypes.ploidy == 2


def test_a_hapmap_for_each_chromosome_or_in_memory(tmp_path):
    for chrom, rows in (("1", HAPMAP[1:41]), ("2", HAPMAP[41:])):
        write(tmp_path / f"chr{chrom}.hmp.txt", tsv(HAPMAP[:1] + rows))
    assert_is_panel(open_genotypes(genotypes=tmp_path / "chr{chr}.hmp.txt"))
    assert_is_panel(open_genotypes(genotypes=pd.DataFrame(HAPMAP[1:], columns=HAPMAP[0])))
    letters = pd.DataFrame(PANEL.letters(missing=None), FRAME.columns, FRAME.index)
    for frame in (letters, letters.T):
        assert_is_panel(open_genotypes(genotypes=frame, map=MAP))


def test_indels_third_alleles_and_other_letters(tmp_path):
    sites = {
        "+/-": "+ - 0 N + +",
        "A/-": "AA -- A- NN AA AA",
        "A/G": "AA -- AG GG A- B",
        "A/C/T": "AA AC CT TT AA AA",
        "A/B": "A B H A A -",
        "AT/A": "AT/AT A/A A/AT ./. A/A A/A",
        "C": "C C C N C C",
    }
    rows = [[f"m{i}", alleles, 1, i + 1, *text.split()] for i, (alleles, text) in enumerate(sites.items())]
    genotypes = open_genotypes(genotypes=write(tmp_path / "x", tsv([HAPMAP[0][:4] + PANEL.ids[:6], *rows])))
    assert genotypes.snps["effect_allele"].tolist() == ["-", "A", "G", "C", "T", "B", "AT", "C"]
    expected = [[0, 2, 1, nan, 0, 0], [2, 0, 1, nan, 2, 2], [0, nan, 1, 2, nan, nan], [0, 1, 1, 0, 0, 0]]
    expected += [[0, 0, 1, 2, 0, 0], [0, 2, 1, 0, 0, nan], [2, 0, 1, nan, 0, 0], [2, 2, 2, nan, 2, 2]]
    assert_array_equal(read_all(genotypes).T, expected)
    assert genotypes.counts["multiallelic"] == 1


NUMERIC = {
    "GAPIT": FRAME.to_csv(sep="\t", index_label="taxa", na_rep="NA"),
    "SNPs in rows": FRAME.T.to_csv(),
    "R's short header": FRAME.to_csv(sep=" ", index_label=False, na_rep="NA"),
    "row numbers": FRAME.reset_index(names="taxa").to_csv(sep="\t", index_label=False),
    "rrBLUP": (FRAME - 1).to_csv(),
    "TASSEL": "<Numeric>\n" + (FRAME / 2).to_csv(sep="\t", index_label="<Marker>", na_rep="NaN"),
    "decimal commas": (FRAME / 2).to_csv(sep=";", decimal=","),
    "-1 for missing": FRAME.fillna(-1).to_csv(),
    "-9 for missing": FRAME.fillna(-9).T.to_csv(),
    "shuffled": FRAME.iloc[:, ::-1].to_csv(),
    "no SNP names": FRAME.to_csv(header=False),
    "only sample names": FRAME.T.to_csv(index=False, na_rep="NA"),
    "PLINK's raw": pd.concat(
        [pd.DataFrame({"FID": "f", "IID": FRAME.index, "SEX": 1}, FRAME.index), FRAME], axis=1
    )
    .rename(columns=lambda name: name + "_A" * name.startswith("rs"))
    .to_csv(sep=" ", index=False, na_rep="NA"),
}


@pytest.mark.parametrize("form", NUMERIC)
def test_forms_of_numeric_tables(tmp_path, form):
    genotypes = open_genotypes(genotypes=write(tmp_path / "x", NUMERIC[form]), map=MAP)
    assert genotypes.samples["iid"].tolist() == PANEL.ids
    assert genotypes.snps["snp"].tolist() == MAP["SNP"].tolist()
    assert_array_equal(read_all(genotypes), PANEL.calls)


@pytest.mark.parametrize(
    "text",
    [
        MAP.to_csv(index=False),
        MAP.to_csv(),
        MAP.to_csv(sep="\t", index=False, header=False),
        MAP.iloc[::-1, [1, 2, 0]].to_csv(sep=" ", index=False),
        MAP.to_csv(index=False, header=["a", "b", "c"]),
        tsv(row[:4] for row in PANEL.bim),
        tsv(PANEL.bim),
    ],
)
def test_forms_of_the_map(tmp_path, text):
    genotypes = open_genotypes(genotypes=FRAME, map=write(tmp_path / "map", text))
    assert genotypes.snps.iloc[:, :3].to_numpy().tolist() == MAP.to_numpy().tolist()


def test_names_that_are_numbers_or_absent_or_changed_by_r(tmp_path):
    for frame in (FRAME.set_axis(range(1, 31)), FRAME.set_axis(range(1, 31)).T):
        for source in (frame, write(tmp_path / "x", frame.to_csv())):
            genotypes = open_genotypes(genotypes=source, map=MAP)
            assert genotypes.samples["iid"].tolist() == list(map(str, range(1, 31)))
            assert_array_equal(read_all(genotypes), PANEL.calls)
    bare = write(tmp_path / "x", FRAME.T.to_csv(sep="\t", index=False, header=False, na_rep="NA"))
    for source in (bare, pd.DataFrame(PANEL.calls)):
        genotypes = open_genotypes(genotypes=source, map=MAP)
        assert_array_equal(read_all(genotypes), PANEL.calls)
        assert "--row-order" in genotypes.notes[0]
    odd = MAP.assign(SNP="1-" + MAP["SNP"])
    genotypes = open_genotypes(genotypes=FRAME.add_prefix("X1."), map=odd[1:])
    assert genotypes.snps["snp"].tolist() == odd["SNP"][1:].tolist() and genotypes.counts["unplaced"] == 1


@pytest.mark.parametrize("ploidy", [3, 4, 6])
def test_polyploids_are_the_same_from_letters_numbers_and_vcf(tmp_path, ploidy):
    counts = np.random.default_rng(ploidy).integers(0, ploidy + 1, PANEL.calls.shape) + 0 * PANEL.calls
    panel = replace(PANEL, calls=counts)
    places = MAP.assign(REF=[row[5] for row in PANEL.bim], ALT=[row[4] for row in PANEL.bim])

    def call(x):
        return "./." if np.isnan(x) else "/".join("0" * (ploidy - int(x)) + "1" * int(x))

    sources = [
        {"genotypes": places.join(pd.DataFrame(panel.letters(ploidy, "NA"), columns=PANEL.ids))},
        {
            "genotypes": places.join(pd.DataFrame(counts.T, columns=PANEL.ids)),
            "ploidy": 3 * (ploidy == 3) or None,
        },
        {"vcf": write(tmp_path / "gt.vcf", panel.vcf_text("GT", call))},
        {"vcf": write(tmp_path / "both.vcf", panel.vcf_text("GT:DS", lambda x: f"{call(x or nan)}:{x}"))},
        {"vcf": write(tmp_path / "ds.vcf", panel.vcf_text("DS", str)), "ploidy": ploidy},
    ]
    for source in sources:
        genotypes = open_genotypes(**source)
        assert genotypes.ploidy == ploidy
        assert_allclose(read_all(genotypes), replace(panel, calls=2 * counts / ploidy).dosages(), atol=1e-6)
    with pytest.raises(InputError, match="give --ploidy"):
        open_genotypes(vcf=tmp_path / "ds.vcf")
    with pytest.raises(InputError, match=f"--ploidy is 2, but .* have {ploidy} alleles"):
        open_genotypes(vcf=tmp_path / "gt.vcf", ploidy=2)


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        ([0, 1, 1], {}, [0, 2, 2]),
        ([0, 1, 1], {"coding": "0/1/2"}, [0, 1, 1]),
        ([0.1234, 1.5, 2.01], {}, [0.1234, 1.5, 2]),
        ([0, 0.25, 1], {"ploidy": 4}, [0, 0.5, 2]),
        ([-1.02, 0.5, 1], {}, [0, 1.5, 2]),
        ([0, 2, 9], {"coding": "012"}, [0, 2, nan]),
        ([0, 1, -1], {"coding": "0/1"}, [0, 2, nan]),
        ([1, 2, 3], {"coding": "1/2/3"}, [0, 1, 2]),
        ([0, 1, 3], {"ploidy": 4}, [0, 0.5, 1.5]),
        ([0, 1, 2], {"coding": "0/2/1"}, [0, 2, 1]),
        ([1] * 28 + [0, 2], {}, "DArT"),
        ([0, 2, 9], {}, "ambiguous.* 9 .see .*line 2, column s2.*--coding"),
        ([0, 1, 2, 3], {}, "ambiguous.*--ploidy"),
        ([0, 1, 2, 4], {}, "ambiguous"),
        ([1, 2, 3], {}, "ambiguous"),
        ([0, 1, 2], {"ploidy": 4}, "out of 2 or out of 4"),
        ([-1.7, 0.2, 2.4], {}, "no usual coding"),
        ([0] * 28 + [1, -1], {}, "-1 may be a missing call"),
        ([0, 3, 4], {"coding": "0/1/2"}, "line 2, column s2: 4 is outside the coding"),
        ([0, 1, 2], {"coding": "additive"}, "--coding cannot be 'additive'"),
    ],
)
def test_codings(tmp_path, row, options, expected):
    path = write(tmp_path / "x", short_table([row]))
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            open_genotypes(genotypes=path, **options)
    else:
        assert_allclose(read_all(open_genotypes(genotypes=path, **options))[:, 0], expected, atol=1e-6)


def test_tables_of_one_panel_share_their_coding(tmp_path):
    paths = [write(tmp_path / "a", short_table([[0, 1, 2]])), tmp_path / "b"]
    write(paths[1], short_table([[0, 1, 1]]).replace("m0\t1", "n0\t2"))
    assert_array_equal(read_all(open_genotypes(genotypes=paths)).T, [[0, 1, 2], [0, 1, 1]])


def with_cell(line, column, cell):
    rows = [list(row) for row in HAPMAP]
    rows[line - 1][column : column + 1] = cell
    return tsv(rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (tsv(HAPMAP)[:-40], "line 81: 28 columns where 41 were expected"),
        (tsv(HAPMAP)[:-2], "line 81: the file is truncated"),
        (gzip.compress(tsv(HAPMAP).encode())[:-20], "gzip data are damaged"),
        (with_cell(50, 20, []), "line 50: 40 columns"),
        (with_cell(2, 20, ["AA", "AA"]), "line 2: 42 columns"),
        (with_cell(1, 20, []), "line 2: 41 columns where 40"),
        (with_cell(2, 11, ["A!"]), "line 2, column S000: 'A!' is not a call"),
        (with_cell(70, 12, ["2"]), "line 70, column S001: '2' is not a call"),
        (with_cell(70, 12, ["ATAT"]), "line 70, column S001: 'ATAT' has 4 alleles"),
        (with_cell(9, 3, ["far"]), "line 9: position 'far'"),
        (with_cell(1, 12, ["S000"]), "same sample twice: S000"),
        (short_table([[0, 1, 2], [0, "AG", 2]]), "line 3, column s1: 'AG' is not a number"),
        (tsv(HAPMAP[:1]), "no rows below its header"),
        (FRAME.to_csv(), "--map"),
        (b"\x89HDF\r\n", "HDF5"),
        ("", "is empty"),
    ],
    ids=lambda value: value[:30] if len(value) < 60 else "",
)
def test_a_damaged_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        open_genotypes(genotypes=write(tmp_path / "x", text))


def test_another_panels_map_and_the_wrong_option_are_named(tmp_path):
    with pytest.raises(InputError, match="are the 80 SNPs of --map"):
        open_genotypes(genotypes=FRAME, map=MAP.assign(SNP="x" + MAP["SNP"]))
    with pytest.raises(InputError, match="Give it as --genotypes"):
        open_genotypes(bfile=write(tmp_path / "x.hmp.txt", tsv(HAPMAP)))


def test_progress_is_shown_only_if_asked_for(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(stream, "_PROGRESS_SECONDS", 0)
    for wanted in (False, True):
        open_genotypes(genotypes=write(tmp_path / "x", HAPMAPS["gzipped"]), progress=wanted)
        assert ("100%" in capsys.readouterr().err) == wanted


def test_moved_snps_keep_their_calls_names_and_consequences():
    effects = pd.DataFrame({"snp": ["rs3"], "gene": ["G1"], "consequence": ["stop_gained"]})
    first = open_genotypes(genotypes=FRAME, map=MAP, effects=effects)
    moved = first.moved(first.snps["chrom"].replace({"1": "3"}), first.snps["pos"])
    assert_array_equal(read_all(moved), np.roll(PANEL.calls, 40, axis=1))
    assert moved.snps["snp"][moved.effects["snp"]].tolist() == ["rs3"]


def test_the_checksum_covers_what_was_given_in_memory(tmp_path):
    path, shifted = write(tmp_path / "x", NUMERIC["GAPIT"]), MAP.assign(Position=MAP["Position"] + 1)
    sources = [(path, MAP), (path, shifted), (FRAME / 1.001, MAP), (FRAME, MAP)]
    sums = [open_genotypes(genotypes=source, map=places).checksum() for source, places in sources]
    assert len(set(sums[:3])) == 3 and sums[3] == sums[0]
