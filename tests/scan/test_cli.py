import inspect
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import gwaskpsi
from gwaskpsi.cli import main
from gwaskpsi.cli.options import DESIGN, RUN, STUDY
from gwaskpsi.settings import Settings, Sources, flag
from gwaskpsi.simulation import Design


@pytest.fixture
def cli(monkeypatch, capfd):
    """Run a command in this process: its status or error message, standard output and standard error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gwaskpsi", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capfd.readouterr()

    return run


def flags(options):
    return [f"{flag(name)}={value}" for name, value in options.items()]


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "gwaskpsi", "scan", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--bfile" in done.stdout
    assert "numpy" not in done.stderr


def test_every_setting_has_an_option_and_every_option_is_documented():
    assert {option.name for option in STUDY} == {f.name for f in fields(Settings) + fields(Sources)} | {
        "window"
    }
    assert {option.name for option in DESIGN} == {field.name for field in fields(Design)}
    page = (Path(__file__).parents[2] / "docs" / "options.md").read_text()
    names = [flag(option.name) for option in STUDY + RUN] + [f"--{option.name}" for option in DESIGN]
    assert [name for name in names if f"`{name} " not in page and f"`{name}`" not in page] == []


def test_the_python_call_names_every_option():
    named = set(inspect.signature(gwaskpsi.scan).parameters) - {"aliases", "progress"}
    assert named == {option.name for option in STUDY + RUN} - {"no_report"}
    assert {"scan", "analyse_gene", "InputError"} <= set(dir(gwaskpsi))


def test_the_demo_finds_its_planted_genes(cli, tmp_path):
    status, out, err = cli("demo", "--out", tmp_path, "--no-report")
    assert status == 0
    assert "Found 3 of the 3 planted genes" in out
    assert "in 3 loci" in err and "lambda_GC" in err


def test_simulate_check_scan_and_concordance(cli, tmp_path):
    prefix = tmp_path / "panel"
    status, _, err = cli("simulate", "--out", prefix, "--samples=80", "--snps=600", "--genes=30", "--inbred")
    assert status == 0
    suggested = err.splitlines()[-1].split()[2:-1] + [tmp_path / "out"]
    status, out, _ = cli("check", *suggested)
    assert status == 0 and "80" in out and not (tmp_path / "out").exists()
    status, out, err = cli("scan", *suggested, "--methods=skat", "--jobs=1", "--no-report")
    assert (status, out) == (0, "")
    assert "30 of 30 genes tested" in err
    genes = tmp_path / "out" / "trait" / "genes.tsv"
    status, out, _ = cli("concordance", tmp_path / "out", genes, "--gene-column=gene", "--p-column=p")
    assert status == 0
    assert out.splitlines()[1].split("\t")[-2:] == ["1", "30"]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--window=wide", "--window cannot be 'wide': give a distance"),
        ("--maf=0.7", "--maf cannot be '0.7'"),
        ("--structure=mixed", "choose from lmm, pcs, none"),
        ("--methods=magic", "magic"),
        ("--shard=0/3", "I from 1 to N"),
        ("--jobs=0", "--jobs cannot be 0"),
        ("--genes=absent.gff", "absent.gff"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(cli, small, tmp_path, option, message):
    status, out, _ = cli("scan", *flags(small), "--out", tmp_path / "out", option)
    assert status.startswith("Error: ") and message in status
    assert out == "" and not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["merge", "report"])
def test_a_folder_without_a_scan(cli, tmp_path, command):
    assert "holds no scan" in cli(command, tmp_path)[0]
