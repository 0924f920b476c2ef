"""Trait and covariate tables as people save them: the clean file's result, or a message."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gwaskpsi.errors import InputError
from gwaskpsi.io import limits

from .panels import Folder, make_panel, tsv, values_by_id, write

PANEL = make_panel()
HEADER, *ROWS = SHEET = PANEL.sheet()
SHORT = [row[1:] for row in ROWS]
CLEAN = dict(SHORT)


def workbook(**sheets):
    stream = io.BytesIO()
    with pd.ExcelWriter(stream, engine="openpyxl") as writer:
        for name, rows in sheets.items():
            pd.DataFrame(map(dict, map(enumerate, rows))).to_excel(
                writer, sheet_name=name, header=False, index=False
            )
    return "book.xlsx", stream.getvalue()


def column(values, name="height", separator="\t"):
    return tsv([("IID", name), *zip(PANEL.ids, values, strict=True)], separator)


def with_cell(cell, rest=PANEL.y):
    return column([cell, *rest[1:]])


FORMS = {
    "spaces": tsv(SHEET, " "),
    "aligned": tsv(SHEET, "    "),
    "spaces and tabs": tsv((f"{fid} {iid}", y) for fid, iid, y in SHEET),
    "commas": tsv(SHEET, ","),
    "commas and spaces": tsv(SHEET, ", "),
    "quoted": tsv([[f'"{cell}"' for cell in row] for row in SHEET], ","),
    "semicolons": tsv(SHEET, ";"),
    "semicolons and decimal commas": tsv(SHEET, ";").replace(".", ","),
    "tabs and decimal commas": tsv(SHEET).replace(".", ","),
    "quoted decimal commas": tsv([(*row[:2], f'"{row[2]}"'.replace(".", ",")) for row in SHEET], ","),
    "sep line": "sep=;\n" + tsv(SHEET, ";"),
    "crlf": tsv(SHEET).replace("\n", "\r\n"),
    "cr": tsv(SHEET).replace("\n", "\r"),
    "no last newline": tsv(SHEET).rstrip(),
    "blank rows": "\n" + tsv(SHEET[:4]) + "\t\t\n \n" + tsv(SHEET[4:]) + "\n\n",
    "trailing separators": tsv(SHEET, ",").replace("\n", ",\n"),
    "title": "Trial of 2024, field B\n\n" + tsv(SHEET),
    "padded title": "Trial,,\n,,\n" + tsv(SHEET, ","),
    "metadata": "Sample:\tall\nExported:\t2024-05-01\n" + tsv([("accession_id", "height"), *SHORT]),
    "comments": "# by hand\n" + tsv(SHEET[:3]) + "# second tray\n" + tsv(SHEET[3:]),
    "units and total": tsv([HEADER, ("", "", "cm"), *ROWS, ("Total", "", 330.1)]),
    "gzip": ("traits.tsv.gz", gzip.compress(tsv(SHEET).encode())),
    "byte-order mark": tsv(SHEET).encode("utf-8-sig"),
    "Unicode text": tsv(SHEET).encode("utf-16"),
    "#FID": "#" + tsv(SHEET),
    "# FID": "# " + tsv(SHEET, " "),
    "#IID": tsv([("#IID", "height"), *SHORT]),
    "lower case": tsv([("fid", "iid", "height"), *ROWS]),
    "accession_id": tsv([("accession_id", "replicate_id", "height"), *((i, 5, y) for i, y in SHORT)], ","),
    "unknown id name": tsv([("plant tag", "height"), *SHORT]),
    "a column of labels": tsv([("IID", "origin", "height"), *((i, "far north", y) for i, y in SHORT)]),
    "ids last": tsv(row[::-1] for row in SHEET),
    "R row names": tsv([("height",), *SHORT], " "),
    "R write.csv": tsv([('""', "IID", "height"), *((i, *row) for i, row in enumerate(SHORT, 1))], ","),
    "FID all 0": tsv([HEADER, *((0, *row) for row in SHORT)]),
    "any order": tsv([HEADER, *ROWS[::-1]]),
    "extra samples": tsv([HEADER, ("x", "x", "dead"), *ROWS, ("y", "y", 3)]),
    "workbook": workbook(data=SHEET),
    "workbook with title and notes": workbook(
        notes=[("About",)], data=[("Trial",), (), *((None, *r) for r in SHEET)]
    ),
    "workbook of text": workbook(data=[(*row[:2], str(row[2]).replace(".", ",")) for row in SHEET]),
    "DataFrame": pd.DataFrame(ROWS, columns=HEADER),
    "indexed DataFrame": pd.DataFrame(ROWS, columns=HEADER).set_index(["FID", "IID"]),
    "Series": pd.Series(CLEAN, name="height"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_trait_sheet(folder, form):
    study = folder.load(pheno=FORMS[form])
    assert list(study.traits) == ["height"]
    assert values_by_id(study) == CLEAN
    assert list(values_by_id(study)) == sorted(CLEAN)


@pytest.mark.parametrize(
    "rows",
    [ROWS, SHORT, [(0, *row) for row in SHORT], [("x", "x", 1), *ROWS], [("A title",), *ROWS]],
    ids=["FID and IID", "one id", "FID all 0", "a stranger first", "title"],
)
def test_no_first_row_is_lost_without_a_header(folder, rows):
    assert values_by_id(folder.load(pheno=tsv(rows)), "PHENO1") == CLEAN


def test_a_bad_first_row_is_not_taken_for_a_header(folder):
    with pytest.raises(InputError, match="line 1, column PHENO1: 'tall'"):
        folder.load(pheno=tsv([("S000", "tall"), *SHORT[1:]]))
    with pytest.raises(InputError, match="line 1: 2 cells where 3"):
        folder.load(pheno=tsv([ROWS[0][:2], *ROWS[1:]]))


def test_traits_named_by_numbers(folder):
    for corner in ("line", ""):
        study = folder.load(pheno=tsv([(corner, 2019, 2020), *((i, y, -y) for i, y in SHORT)]), trait="2019")
        assert values_by_id(study) == CLEAN


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_accented_ids_and_names(tmp_path, encoding):
    panel = PANEL.with_ids(["Bå1-2", "Löv-1", *PANEL.ids[2:]])
    text = tsv(panel.sheet(), ";").replace("height", "Größe (µm)").encode(encoding)
    assert values_by_id(Folder(tmp_path, panel).load(pheno=text), "Größe (µm)")["Bå1-2"] == panel.y[0]


def test_a_sheet_of_a_workbook_can_be_named(folder):
    name, content = workbook(first=SHEET, second=[HEADER, *((*row[:2], -row[2]) for row in ROWS)])
    study = folder.load(pheno=(name, content))
    assert values_by_id(study) == CLEAN and "sheet 'first' of first, second" in study.notes[0]
    assert values_by_id(folder.load(pheno=folder.path / "book.xlsx#second"))["S000"] == -CLEAN["S000"]
    with pytest.raises(InputError, match="no sheet third. Its sheets are first, second"):
        folder.load(pheno=folder.path / "book.xlsx#third")


def test_ids_are_text(tmp_path):
    panel = PANEL.with_ids(["007", "7", "10E1", "100", "NA", "#5", *PANEL.ids[6:]])
    folder, expected = Folder(tmp_path, panel), dict(zip(panel.ids, panel.y, strict=True))
    for pheno in (tsv(panel.sheet()), tsv(expected.items()), workbook(data=panel.sheet())):
        assert values_by_id(folder.load(pheno=pheno)) == expected


def test_ids_that_nearly_match_are_shown_and_not_joined(folder):
    study = folder.load(pheno=tsv(SHEET).replace("S001", "s001"))
    assert "S001" not in values_by_id(study) and "s001 and S001" in study.notes[0]
    counts = {"rows": 30, "samples_matched": 29, "rows_not_genotyped": 1, "genotyped_samples_absent": 1}
    assert study.counts["pheno"] == counts
    with pytest.raises(InputError, match="It has X000, X001.* the genotypes have S000, S001"):
        folder.load(pheno=tsv(SHEET).replace("S0", "X0").replace("F0", "X0"))


def test_repeated_iids_are_joined_with_the_fid(tmp_path):
    panel = PANEL.with_ids([str(i % 3) for i in range(30)], [f"fam{i // 3}" for i in range(30)])
    folder = Folder(tmp_path, panel)
    for rows in ([HEADER, *panel.sheet()[:0:-1]], panel.sheet()[1:]):
        (trait,) = folder.load(pheno=tsv(rows)).traits.values()
        assert len(trait.y) == 30
        assert_array_equal(trait.y, panel.y[trait.samples])
    with pytest.raises(InputError, match="give both FID and IID"):
        folder.load(pheno=tsv(row[1:] for row in panel.sheet()))


@pytest.mark.parametrize("pattern", ["{fid}_{iid}", "{iid}_{iid}", "0_{iid}"])
def test_ids_that_plink_joined_for_a_vcf(tmp_path, pattern):
    panel = PANEL.with_ids([pattern.format(fid=fid, iid=iid) for fid, iid in PANEL.fam])
    for rows in (SHEET, [("IID", "height"), *SHORT]):
        assert_array_equal(Folder(tmp_path, panel).load(pheno=tsv(rows)).traits["height"].y, PANEL.y)


def test_numbered_samples_are_not_confused_with_other_numbers(tmp_path):
    ids = [str(i) for i in range(30, 0, -1)]
    folder, expected = Folder(tmp_path, PANEL.with_ids(ids)), dict(zip(ids, PANEL.y, strict=True))
    numbered = [("", "tag", "height"), *((row, *pair) for row, pair in enumerate(expected.items(), 1))]
    assert values_by_id(folder.load(pheno=tsv(numbered, ","))) == expected
    scored = tsv((i, 1 + int(i) % 2, y) for i, y in expected.items())
    assert values_by_id(folder.load(pheno=scored, trait="PHENO2")) == expected
    with pytest.raises(InputError, match="either of its columns 1 and 2"):
        folder.load(pheno=tsv((i, 31 - int(i), y) for i, y in expected.items()))
    counts = tsv((round(y), y) for y in PANEL.y)
    with pytest.raises(InputError, match="--row-order"):
        folder.load(pheno=counts, average_replicates=True)
    assert values_by_id(folder.load(pheno=counts, row_order=True, trait="PHENO2")) == expected


def test_replicates_are_refused_or_averaged(folder):
    text = tsv([*SHEET, ("F002", "S002", CLEAN["S002"] + 3), ("F002", "S002", "NA")])
    with pytest.raises(
        InputError, match="lines 4, 32, 33: sample S002 appears 3 times.*--average-replicates"
    ):
        folder.load(pheno=text)
    expected = CLEAN | {"S002": CLEAN["S002"] + 1.5}
    assert values_by_id(folder.load(pheno=text, average_replicates=True)) == pytest.approx(expected)


@pytest.mark.parametrize("header", ["", "height\n"])
def test_rows_without_ids_need_row_order(folder, header):
    text = header + tsv([y] for y in PANEL.y)
    with pytest.raises(InputError, match="--row-order"):
        folder.load(pheno=text)
    assert values_by_id(folder.load(pheno=text, row_order=True)) == CLEAN
    with pytest.raises(InputError, match="has 29 rows of data.* 30 samples"):
        folder.load(pheno=header + tsv([y] for y in PANEL.y[1:]), row_order=True)
    with pytest.raises(InputError, match="may be one number or two"):
        folder.load(pheno=text.replace(".", ","), row_order=True)


def test_row_order_never_overrides_ids(folder):
    gemma = tsv(((1, i % 7) for i in range(30)), " ")
    for rows in ([HEADER, *ROWS[::-1]], SHORT[::-1], SHORT[:14:-1] + [(f"x{i}", 1) for i in range(15)]):
        study = folder.load(pheno=tsv(rows), covar=gemma, row_order=True)
        assert values_by_id(study).items() <= CLEAN.items()
        (trait,) = study.traits.values()
        assert_array_equal(trait.covariates, trait.samples[:, None] % 7)


@pytest.mark.parametrize("row", [("F005", "S005"), ("F005", "S005", 1, 2)])
def test_ragged_rows_are_refused(folder, row):
    with pytest.raises(InputError, match=f"line 7: {len(row)} cells where 3 were expected"):
        folder.load(pheno=tsv([*SHEET[:6], row, *SHEET[7:]]))


def test_a_stray_quote_swallows_no_rows(folder):
    rows = [("IID", "remark", "height"), *((i, '"tall' if i == "S003" else "ok", y) for i, y in SHORT)]
    assert values_by_id(folder.load(pheno=tsv(rows))) == CLEAN


@pytest.mark.parametrize("cell", ["NA", "NaN", "nan", ".", "", "-9", "-9.0", "#N/A"])
def test_missing_values_are_counted(folder, cell):
    study = folder.load(pheno=with_cell(cell))
    assert values_by_id(study) == dict(SHORT[1:])
    assert study.counts["traits"]["height"] == {"samples": 29, "missing": 1}


def test_minus_nine_among_the_values_needs_a_decision(folder):
    text = with_cell("-9.0", np.arange(30) - 20.5)
    with pytest.raises(InputError, match="line 2, column height: -9 lies among.*--missing"):
        folder.load(pheno=text)
    assert "S000" not in values_by_id(folder.load(pheno=text, missing="-9"))
    assert values_by_id(folder.load(pheno=text, missing="NA"))["S000"] == -9
    with pytest.raises(InputError, match="-999 lies far below"):
        folder.load(pheno=with_cell(-999))
    assert "S000" not in values_by_id(folder.load(pheno=with_cell("dead"), missing="dead"))


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1,234.5", "2,000"], "\t", [1234.5, 2000]),
        (["1.234,5", "2.000"], ";", [1234.5, 2000]),
        (["1 234,5", "2,25"], ";", [1234.5, 2.25]),
        (["1.234", "2.125"], "\t", [1.234, 2.125]),
        (["1,234", "2,125"], ";", [1.234, 2.125]),
        (["1.5E+02", "+.5"], ",", [150, 0.5]),
    ],
)
def test_spellings_of_numbers(folder, cells, separator, expected):
    study = folder.load(pheno=column(cells * 15, separator=separator))
    assert study.traits["height"].y.tolist() == expected * 15


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_cell("12 cm"), "line 2, column height: '12 cm' is not a usable number"),
        (with_cell("inf"), "'inf' is not a usable number"),
        (with_cell("1_0"), "'1_0' is not a usable number"),
        (with_cell("1,5"), "line 2, column height: '1,5' has another decimal mark"),
        (column(["1,234", "987"] * 15), "'1,234' may have a decimal mark or a thousands separator"),
        (column(["1.234", "987"] * 15, separator=";"), "'1.234' may have a decimal mark or a thousands"),
        (column([3] * 30), "trait height is constant"),
        (column([1, 2, 3] + ["NA"] * 27), r"trait height has too few samples \(3; 27 missing\)"),
        (tsv([(*HEADER, "height"), *((*row, 1) for row in ROWS)]), "several columns are called height"),
        (tsv([HEADER]), "no rows below its header"),
        (tsv(row[:2] for row in SHEET), "ids but no values"),
        ("", "is empty"),
        (b"\xd0\xcf\x11\xe0" + bytes(50), "Save it as a plain .xlsx"),
        (bytes(range(256)), "not a text file"),
    ],
    ids=lambda value: "" if len(value) > 70 or isinstance(value, bytes) else value,
)
def test_messages_name_the_file_and_the_cause(folder, text, message):
    with pytest.raises(InputError, match=f"given_pheno.txt.*{message}"):
        folder.load(pheno=text)


def test_one_bad_trait_does_not_stop_the_others(folder):
    text = tsv(
        [("IID", "height", "flat", "dirty"), *((i, y, 1, "?" if i == "S004" else y) for i, y in SHORT)]
    )
    study = folder.load(pheno=text, trait="all")
    assert list(study.traits) == ["height"]
    assert "constant" in study.failed["flat"] and "line 6" in study.failed["dirty"]
    assert list(folder.load(pheno=text, trait="HEIGHT, flat").traits) == ["height"]
    with pytest.raises(InputError, match="has 3 traits: height, flat, dirty"):
        folder.load(pheno=text)
    with pytest.raises(InputError, match="no column 'heigth'. Did you mean height"):
        folder.load(pheno=text, trait="heigth")


@pytest.mark.parametrize("codes", [(0, 1), (1, 2), ("control", "Case"), ("FALSE", "TRUE")])
def test_cases_however_coded(folder, codes):
    assert folder.load(pheno=column(codes * 15)).traits["height"].y.tolist() == [0, 1] * 15


def test_zero_beside_one_and_two_is_a_score_unless_declared_missing(folder):
    study = folder.load(pheno=column([0, 1, 2] * 10))
    assert study.traits["height"].y.tolist() == [0, 1, 2] * 10 and "--missing 0" in study.notes[0]
    assert (
        folder.load(pheno=column([0, 1, 2] * 10), missing="0,-9").traits["height"].y.tolist() == [0, 1] * 10
    )


def test_traits_in_the_fam(folder):
    with pytest.raises(InputError, match="no trait.*--pheno"):
        folder.load(pheno=None)
    fam = folder.path / "panel.fam"
    write(fam, tsv((*row[:2], 0, 0, 0, row[2]) for row in ROWS))
    assert values_by_id(folder.load(pheno=None), "PHENO") == CLEAN
    write(fam, tsv((*row[:2], 0, 0, 0, i % 3, row[2]) for i, row in enumerate(ROWS)))
    study = folder.load(pheno=None, trait="all")
    assert study.traits["PHENO1"].y.tolist() == [0, 1] * 10
    assert values_by_id(study, "PHENO2") == CLEAN


AGE = np.arange(30) ** 2 % 17 + 0.5
SITE = ["north", "south", "west coast"] * 10


def covariates(**columns):
    return pd.DataFrame({"IID": PANEL.ids} | columns)


def test_covariates_are_encoded_and_redundant_ones_dropped(folder):
    table = covariates(
        one=1, age=AGE, site=SITE, years=np.round(AGE / 12, 6), coast=np.array(SITE) == "west coast"
    )
    expected = np.column_stack([AGE, np.array(SITE) == "south", np.array(SITE) == "west coast"])
    for covar in (
        table,
        table[::-1].to_csv(sep=";", decimal=",", index=False),
        table.to_csv(index=False, header=False),
    ):
        study = folder.load(covar=covar)
        assert_array_equal(study.traits["height"].covariates, expected)
    assert "one, years, coast=true" in folder.load(covar=table).notes[0]


def test_categories(folder):
    clean = folder.load(covar=covariates(site=SITE)).traits["height"].covariates
    for options in (
        {"covar": covariates(site=["NORTH", "south.", *SITE[2:]])},
        {"covar": covariates(site=[1, 2, 3] * 10), "categorical": "site"},
        {"covar": covariates(site=SITE).rename(columns={"IID": "tag"}).to_csv(index=False)},
        {"covar": covariates(site=SITE, sample_name=[f"plant {i}" for i in range(30)])},
    ):
        assert_array_equal(folder.load(**options).traits["height"].covariates, clean)


def test_samples_without_covariates_are_dropped_and_counted(folder):
    study = folder.load(covar=covariates(age=[-9, *AGE[1:]], site=[*SITE[:28], "NA", "x"])[:29])
    assert values_by_id(study) == dict(SHORT[1:28])
    assert study.counts["traits"]["height"]["without_covariates"] == 3


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (covariates(age=["old", *AGE[1:]]), "line 2, column age: 'old'.*--categorical age"),
        (covariates(age=[f"{i} years" for i in range(30)]), "neither numbers nor categories"),
        (covariates(twice=2 * PANEL.y), "explain trait height entirely"),
        (covariates(**{f"c{i}": np.eye(30)[i] for i in range(25)}), "too few samples .30. for 25 columns"),
        (pd.concat([covariates(site=SITE), covariates(site=SITE[::-1])]), "different categories"),
    ],
)
def test_covariates_that_cannot_be_used(folder, table, message):
    with pytest.raises(InputError, match=message):
        folder.load(covar=table, average_replicates=True)


@pytest.mark.parametrize(
    "listed",
    [
        tsv(PANEL.fam[:12], " "),
        tsv([("#FID", "IID"), *PANEL.fam[:12]]),
        tsv((*ids, 0, 0, 0, -9) for ids in PANEL.fam[:12]),
        "\r\n".join([*PANEL.ids[:12], "stranger", "S000"]),
        ",".join(PANEL.ids[:12]),
        PANEL.ids[:12],
    ],
    ids=["pairs", "header", "fam", "one column", "one line", "list"],
)
def test_keep_and_remove(folder, listed):
    assert values_by_id(folder.load(keep=listed)) == dict(SHORT[:12])
    assert values_by_id(folder.load(remove=listed)) == dict(SHORT[12:])
    counts = folder.load(keep=listed, remove="F000 S000").counts["traits"]["height"]
    assert counts == {"samples": 11, "missing": 0, "not_kept": 18, "removed": 1}


def test_only_remove_may_match_nobody(folder):
    assert values_by_id(folder.load(remove="")) == CLEAN
    assert "name no genotyped sample (nobody)" in folder.load(remove="nobody").notes[0]
    with pytest.raises(InputError, match="no sample matches"):
        folder.load(keep="nobody")


def test_the_mixed_model_has_a_limit_and_a_way_round(folder, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MIXED_MODEL_SAMPLES", 29)
    with pytest.raises(InputError, match="30 samples.* at most 29.* relatives.* --keep") as refusal:
        folder.load()
    assert "pcs" not in str(refusal.value)
    assert values_by_id(folder.load(structure="pcs")) == CLEAN


@pytest.mark.parametrize(
    ("options", "cure"),
    [({"preset": "paper"}, {"score": "centred"}), ({"kernel": "gaussian"}, {"kernel": "ibs"})],
)
def test_dense_kernels_have_a_limit_and_a_way_round(folder, monkeypatch, options, cure):
    monkeypatch.setattr(limits, "MAX_DENSE_KERNEL_SAMPLES", 29)
    with pytest.raises(InputError, match="at most 29. Use --{} {}".format(*next(iter(cure.items())))):
        folder.load(**options)
    assert values_by_id(folder.load(**options | cure)) == CLEAN


@pytest.mark.parametrize("names", [(2020, 2019), (2019,), (7, 14, 21), (0.5, 2.5), (22, 16), (450,)])
def test_numbers_head_traits_under_any_name_for_the_ids(folder, names):
    study = folder.load(
        pheno=tsv([("Entry", *names), *((i, *[y] * len(names)) for i, y in SHORT)]), trait="all"
    )
    assert list(study.traits) == list(map(str, names)) and values_by_id(study) == CLEAN


@pytest.mark.parametrize(
    ("head", "separator"),
    [
        ([("<Trait>", "height", "height"), ("<Header name=env>", "A", "B")], " "),
        ([("<Use>", "data", "data"), ("<Trait>", "height", "height"), ("<Header name=env>", "A", "B")], "\t"),
        ([("line", "height", ""), ("", "A", "B")], ","),
    ],
)
def test_a_second_header_row_tells_traits_apart(folder, head, separator):
    study = folder.load(
        pheno=tsv([*head, *((i, -y, y) for i, y in SHORT)], separator), trait="all", missing="NA"
    )
    assert list(study.traits) == ["height_A", "height_B"] and values_by_id(study, "height_B") == CLEAN


def test_what_tassel_calls_a_covariate_is_no_trait(folder):
    head = [("<Phenotype>",), ("taxa", "data", "covariate"), ("Taxa", "height", "Q1")]
    assert (
        values_by_id(folder.load(pheno=tsv([*head, *((i, y, y % 1) for i, y in SHORT)])), "height") == CLEAN
    )


def test_each_row_is_joined_by_the_id_that_names_it(tmp_path):
    names = [
        fid if i % 3 == 0 else iid if i % 3 == 1 else f"{fid}_{iid}" for i, (fid, iid) in enumerate(PANEL.fam)
    ]
    study = Folder(tmp_path, PANEL).load(pheno=tsv([("line", "height"), *zip(names, PANEL.y, strict=True)]))
    assert values_by_id(study) == CLEAN and "10 rows were joined by the samples' FID" in study.notes[0]


def test_numbers_of_another_kind_do_not_join(tmp_path):
    accessions, plates = [str(100 + 3 * i) for i in range(30)], [str(130 - i) for i in range(30)]
    rows = list(zip(accessions, PANEL.y, strict=True))
    trait = (
        Folder(tmp_path, PANEL.with_ids(plates, accessions)).load(pheno=tsv([("id", "y"), *rows])).traits["y"]
    )
    assert_array_equal(trait.y, PANEL.y[trait.samples])
    assert len(trait.y) == 30
    folder = Folder(tmp_path, PANEL.with_ids(accessions, [str(i + 1) for i in range(30)]))
    assert values_by_id(folder.load(pheno=tsv([("id", "y"), *rows[:20], (25, 99)]))) == dict(rows[:20])
    replicates = [(name, 100 + 2 * i + k, y) for i, (name, y) in enumerate(rows) for k in (0, 1)]
    with pytest.raises(InputError, match="either of its columns FID and IID"):
        folder.load(pheno=tsv([HEADER, *replicates]), average_replicates=True)


@pytest.mark.parametrize(
    ("code", "rest"),
    [
        (-999, 100 * (PANEL.y - 11)),
        (-99.9, 20 * (PANEL.y - 11)),
        (9999, 100 * PANEL.y),
        (-888, PANEL.y),
        (-1, PANEL.y),
    ],
)
def test_a_repeated_extreme_needs_a_decision(folder, code, rest):
    text = column([code] * 3 + [*rest[3:]])
    with pytest.raises(InputError, match=f"--missing={code}"):
        folder.load(pheno=text)
    assert len(folder.load(pheno=text, missing=str(code)).traits["height"].y) == 27


def test_extremes_that_continue_the_scale_are_values(folder):
    for values in ([99, 99, *range(70, 98)], [200, 200, *range(20, 104, 3)], [0] * 10 + [*range(3, 23)]):
        assert folder.load(pheno=column(values)).traits["height"].y.tolist() == values


def test_all_means_every_trait_even_beside_a_column_of_that_name(folder):
    text = tsv([("IID", "all", "height"), *((i, y + 1, y) for i, y in SHORT)])
    assert list(folder.load(pheno=text, trait="all").traits) == ["all", "height"]
    assert list(folder.load(pheno=text, trait="all,").traits) == ["all"]


def test_one_sheet_holds_traits_and_covariates(folder):
    table = covariates(height=PANEL.y, age=AGE, site=SITE)
    for covar in (None, table, table.copy()):
        study = folder.load(
            pheno=table, covar=covar, covar_name="AGE", trait="all" if covar is None else "height"
        )
        assert list(study.traits) == ["height"]
        assert_array_equal(study.traits["height"].covariates[:, 0], AGE)


@pytest.mark.parametrize(("scale", "digits"), [(1, 2), (1, 3), (100, 0)])
def test_a_rounded_sum_is_redundant_but_a_square_is_not(folder, scale, digits):
    shares = (scale * np.random.default_rng(0).dirichlet(np.ones(4), 30)).round(digits)
    year = 2000 + np.arange(30) % 11
    study = folder.load(
        covar=covariates(**{f"Q{i}": q for i, q in enumerate(shares.T, 1)}, a=year, b=year**2)
    )
    assert study.notes[0].endswith("others: Q4.")


def test_a_dataframe_is_never_parsed(folder, monkeypatch):
    from gwaskpsi.io import sheets

    monkeypatch.setattr(sheets, "parse_numbers", None)
    y = pd.Series([None, *(PANEL.y[1:] / 7)], PANEL.ids, "Float64", "height")
    assert values_by_id(folder.load(pheno=y, covar=covariates(age=AGE))) == y.dropna().to_dict()
    with pytest.raises(InputError, match="line 2, column height: inf is not a usable number"):
        folder.load(pheno=y.fillna(np.inf))


def test_a_second_code_is_noticed_after_the_first_is_given(folder):
    with pytest.raises(InputError, match="--missing=-999,-99 if"):
        folder.load(pheno=column([-999, -99, *PANEL.y[2:]]), missing="-999")
    with pytest.raises(InputError, match="--missing=9 if"):
        folder.load(pheno=column([0, 1, 9] * 10))


def test_a_first_row_of_data_never_beats_a_header(folder):
    rows = [("Entry", "height", "mass"), ("Check", 1, 2019), *((i, y, -y / 2) for i, y in SHORT)]
    assert list(folder.load(pheno=tsv(rows), trait="all").traits) == ["height", "mass"]


def test_utf_8_is_not_taken_for_a_code_page(folder):
    study = folder.load(pheno=column(-PANEL.y).replace("-", "\u2212"), missing="NA")
    assert_array_equal(study.traits["height"].y, -PANEL.y)
