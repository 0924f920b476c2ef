"""The workbook and the LaTeX tables."""

import re
import shutil
import subprocess
from dataclasses import replace

import openpyxl
import pandas as pd
import pytest

from gwaskpsi.reporting.facts import p_text
from gwaskpsi.reporting.latex import escape, latex_table
from gwaskpsi.reporting.tables import significant_by_method
from gwaskpsi.reporting.workbook import write_workbook


def test_the_workbook_holds_the_scans_values(usual):
    result = usual.result
    book = pd.read_excel(result.folder / "tables" / "tables.xlsx", sheet_name=None)
    top = book["Top genes"]
    assert list(top["gene"]) == list(result.genes["gene"][: len(top)])
    assert list(top["p"]) == pytest.approx(list(result.genes["p"][: len(top)]), rel=1e-9, abs=0)
    assert "beta (inflated by selection)" in book["Loci"]
    for pair in result.concordance.dropna().sample(30, random_state=0).itertuples():
        tau = book[f"Concordance, {pair.group} genes"].set_index("tau")
        assert tau.at[pair.method_a, pair.method_b] == tau.at[pair.method_b, pair.method_a] == pair.tau


def test_significant_genes_by_method_agree_with_the_table_of_tests(usual):
    result = usual.result
    table = significant_by_method(result).set_index("method")
    hits = result.tests[result.tests["p"] < result.run["threshold"]]
    assert table.at["omnibus", "significant"] == result.run["n_significant"] > 1
    for method, genes in table["genes"].fillna("").items():
        assert set(genes.replace(",", " ").split()) == set(hits["gene"][hits["method"] == method])
    assert significant_by_method(result, most=1).set_index("method").at["omnibus", "genes"].endswith(" more")


def test_a_method_that_never_ran_is_not_said_to_have_found_nothing(usual):
    result = replace(usual.result, genes=usual.result.genes.assign(p_skat=float("nan")))
    assert "skat" not in set(significant_by_method(result)["method"])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
def test_the_latex_tables_compile_and_fit_the_page(usual, awkward, tmp_path):
    files = [file for scan in (usual, awkward) for file in (scan.result.folder / "tables").glob("*.tex")]
    assert {"loci.tex", "top_genes.tex", "concordance_all.tex"} <= {file.name for file in files}
    body = "".join(file.read_text("utf-8") for file in files)
    start = r"\documentclass{article}\usepackage{longtable}\textwidth=16cm\begin{document}"
    (tmp_path / "all.tex").write_text(f"{start}\n{body}\\end{{document}}\n", "utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=batchmode", "all.tex"], cwd=tmp_path, capture_output=True
    )
    log = (tmp_path / "all.log").read_text("latin-1")
    assert done.returncode == 0 and "Overfull" not in log, log


def test_awkward_names_stay_text_in_the_workbook(awkward):
    book = openpyxl.load_workbook(awkward.result.folder / "tables" / "tables.xlsx")
    cells = book["Top genes"]["B"][1:]
    assert [cell.value for cell in cells] == list(awkward.result.genes["gene"])
    assert {(cell.data_type, cell.number_format) for cell in cells} == {("s", "@")}
    assert "f" not in {cell.data_type for sheet in book for row in sheet.iter_rows() for cell in row}


def test_control_characters_and_error_codes_are_written_as_text(tmp_path):
    write_workbook({"sheet": pd.DataFrame({"name": ["a\x07b", "#N/A"]})}, tmp_path / "book.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "book.xlsx")["sheet"]["A"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [("a b", "s"), ("#N/A", "s")]


def test_awkward_names_stay_text_in_latex(awkward):
    text = (awkward.results["$x^$"].folder / "tables" / "top_genes.tex").read_text()
    assert r"Top genes for \$x\textasciicircum{}\$," in text
    rows = [line for line in text.splitlines() if " & " in line]
    assert {len(re.findall(r"(?<!\\)&", row)) for row in rows} == {6}
    assert {row.split(" & ")[0] for row in rows} >= {
        r"\textless{}b\textgreater{}x\textless{}/b\textgreater{}",
        "=1+1",
        r"a\_b\&c",
        r"\$x\textasciicircum{}\$",
        "../up",
    }


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("[1] 5% #2", r"{[}1] 5\% \#2"),
        ("a--b\n\nc", "a-{}-b c"),
        ("TGF-β ω", r"TGF-$\beta$ $\omega$"),
    ],
)
def test_escape(text, latex):
    assert escape(text) == latex


def test_latex_numbers():
    assert "$-0.25$ & 3 \\\\\n-- & 4 \\\\" in latex_table(pd.DataFrame({"tau": [-0.251, None], "n": [3, 4]}))


@pytest.mark.parametrize(
    ("neg_log10_p", "text"),
    [(0, "1"), (1.5, "0.032"), (5, "1.0e-5"), (7.0001, "1.0e-7"), (400.3, "5.0e-401")],
)
def test_p_text(neg_log10_p, text):
    assert p_text(neg_log10_p) == text
