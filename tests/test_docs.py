"""The manual's examples run as they are printed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gwaskpsi

ROOT = Path(__file__).parents[1]
QUICKSTART = "python3 scripts/quickstart.py"
INSTALLING = (QUICKSTART, "pip install", "source ", "git clone")


def blocks(page, *languages):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [code for language, code in fenced if language in languages]


def shell_lines(page):
    return "".join(blocks(page, "sh", "bash", "")).splitlines()


def run_page(page, folder):
    """Run the page's shell blocks, then its Python blocks, beside a copy of data/."""
    shutil.copytree(ROOT / "data", folder / "data")
    shell = "\n".join(line for line in shell_lines(page) if not line.startswith(INSTALLING))
    python = "\n".join(blocks(page, "python"))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for command in (["bash", "-euc", shell], [sys.executable, "-c", python]):
        done = subprocess.run(
            command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


def test_readme(tmp_path):
    assert any(line.startswith("gwaskpsi scan") for line in shell_lines("README.md"))
    run_page("README.md", tmp_path)
    assert list(tmp_path.rglob("report.html"))


def test_ci_runs_the_set_up_commands_of_the_readme():
    commands = [
        line.split("#")[0].strip() for line in shell_lines("README.md") if line.startswith(QUICKSTART)
    ]
    assert commands
    for command in commands:
        assert command in (ROOT / ".ci" / "run").read_text()


def test_tutorial_makes_the_files_that_it_names_and_finds_the_planted_genes(tmp_path):
    run_page("docs/tutorial.md", tmp_path)
    tutorial = (ROOT / "docs/tutorial.md").read_text("utf-8")
    named = re.findall(r"`(results/[\w/.]+)`", tutorial)
    assert named
    assert [name for name in named if not (tmp_path / name).exists()] == []
    loci = gwaskpsi.read_run(tmp_path / "results")["yield"].loci
    planted = [line.split()[0] for line in (ROOT / "data/crop.planted.tsv").read_text().splitlines()[1:]]
    assert sorted(loci["candidate"]) == planted
    assert "cut -f 1,19,21,25-27 " in tutorial
    assert (
        " ".join(loci.columns[[18, 20, 24, 25, 26]])
        == "candidate candidate_probability effect effect_low effect_high"
    )


def test_the_tutorial_of_the_first_release_still_runs(tmp_path):
    run_page("tests/report/tutorial-0.1.0.md", tmp_path)
    for name in ("manhattan", "manhattan_wide", "locus_1", "qq"):
        assert (tmp_path / f"results/trait/figures/{name}.pdf").exists()

    # It picks columns by number.
    first = gwaskpsi.read_run(tmp_path / "results")["trait"]
    assert (
        " ".join(first.genes.columns[[0, 1, 2, 10, 12, 14, 15]])
        == "rank gene name p p_bonferroni driver lead_snp"
    )
    assert (
        " ".join(first.loci.columns[[0, 1, 4, 5, 7, 12]]) == "locus chrom lead_gene lead_snp nearest_gene p"
    )
    locus = first.loci.iloc[0]
    second = gwaskpsi.read_run(tmp_path / "conditional")["trait"]
    assert second.run["settings"]["condition"] == [locus["lead_snp"]]
    assert set(second.genes["gene"]) == set(locus["genes"].split(","))


def test_python_page(tmp_path):
    run_page("docs/python.md", tmp_path)
    assert (tmp_path / "manhattan.pdf").exists()


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
