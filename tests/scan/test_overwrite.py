"""Replacing a run loses nothing early, and leaves nothing stale."""

import errno
import os
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import gwaskpsi
from gwaskpsi import InputError, RunError, follow_up
from gwaskpsi.cli.commands import app
from gwaskpsi.reporting.api import write_report
from gwaskpsi.results import folder


def read_files(directory):
    files = (file for file in directory.rglob("*") if file.is_file() and file.name != ".lock")
    return {file.relative_to(directory).as_posix(): file.read_bytes() for file in files}


def negate_trait(options, name="trait1"):
    sheet = pd.read_csv(options["pheno"], sep="\t")
    return options | {"pheno": sheet.assign(**{name: -sheet[name]})}


def test_a_full_disk_leaves_the_former_results_whole(small, tmp_path, monkeypatch):
    gwaskpsi.scan(**small | {"trait": "all"}, out=tmp_path)
    former, write_text = read_files(tmp_path), folder.write_text

    def fail_on_last_table(path, pieces):
        if path.name == "genes.tsv":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        write_text(path, pieces)

    monkeypatch.setattr(folder, "write_text", fail_on_last_table)
    with pytest.raises(RunError, match="No space left"):
        gwaskpsi.scan(**small, maf=0.2, out=tmp_path, overwrite=True)
    assert {name: data for name, data in read_files(tmp_path).items() if "unfinished" not in name} == former
    assert gwaskpsi.read_run(tmp_path)["trait1"].run["settings"]["maf"] == 0.05

    monkeypatch.undo()
    assert (
        gwaskpsi.scan(**small, maf=0.2, out=tmp_path, overwrite=True)["trait1"].run["settings"]["maf"] == 0.2
    )
    assert read_files(tmp_path).keys() == former.keys()


def test_a_replacement_that_fails_keeps_the_former_tables_and_says_so(small, tmp_path):
    gwaskpsi.scan(**small, out=tmp_path)
    former = (tmp_path / "trait1" / "genes.tsv").read_bytes()
    with pytest.raises(InputError, match="No SNP passes.* tables of its former run are still in"):
        gwaskpsi.scan(**small, maf=0.4999, maf_exclusive=True, max_missing=0, out=tmp_path, overwrite=True)
    assert (tmp_path / "trait1" / "genes.tsv").read_bytes() == former


def test_an_interrupted_replacement_can_be_abandoned(small, tmp_path):
    gwaskpsi.scan(**small, out=tmp_path)
    former = read_files(tmp_path)
    gwaskpsi.scan(**small, maf=0.2, out=tmp_path, overwrite=True, shard="1/2")
    with pytest.raises(RunError, match="Missing shard: 2/2"):
        gwaskpsi.merge(tmp_path)
    gwaskpsi.scan(**small, out=tmp_path, overwrite=True)
    assert read_files(tmp_path) == former


@pytest.mark.parametrize("shard", [None, "1/1"], ids=["finished", "unmerged"])
def test_a_joint_test_is_removed_with_the_data_that_it_took(small, tmp_path, capfd, shard):
    gwaskpsi.scan(**small | {"trait": "all"}, joint=True, out=tmp_path, shard=shard)
    gwaskpsi.scan(**small | {"methods": "acat"}, out=tmp_path, overwrite=True)
    assert (tmp_path / "joint" / "run.json").exists()  # other settings for one trait leave it valid
    gwaskpsi.scan(**negate_trait(small), out=tmp_path, overwrite=True, progress=True)
    assert "holds a joint test of the former data of trait1" in capfd.readouterr().err
    assert not (tmp_path / "joint").exists()
    gwaskpsi.merge(tmp_path)
    assert set(pd.read_csv(tmp_path / "summary.tsv", sep="\t")["trait"]) == {"trait1", "trait2"}


@pytest.mark.parametrize("shard", [None, "1/1"])
def test_a_joint_test_that_is_scanned_again_with_its_traits_is_replaced(small, tmp_path, capfd, shard):
    options = small | {"trait": "all", "joint": True, "out": tmp_path}
    former = gwaskpsi.scan(**options)["joint"].trait_effects.query("trait == 'trait1'")
    gwaskpsi.scan(**negate_trait(options), overwrite=True, progress=True, shard=shard)
    gwaskpsi.merge(tmp_path)
    assert "former data" not in capfd.readouterr().err
    actual = gwaskpsi.read_run(tmp_path)["joint"].trait_effects.query("trait == 'trait1'")
    assert actual["effect"].iat[0] * former["effect"].iat[0] < 0


def test_a_joint_test_is_not_removed_without_overwrite(small, tmp_path):
    gwaskpsi.scan(**small | {"trait": "all"}, joint=True, out=tmp_path)
    (tmp_path / "trait1").rename(tmp_path / ".moved")
    with pytest.raises(InputError, match="joint test of other data for trait trait1"):
        gwaskpsi.scan(**negate_trait(small), out=tmp_path)


def test_nothing_of_a_killed_locus_command_survives_overwrite(small, tmp_path):
    gwaskpsi.scan(**small, out=tmp_path)
    expected = read_files(tmp_path).keys()
    program = (
        "import os; from gwaskpsi.cli import main; from gwaskpsi.reporting import followup; "
        "followup.write_follow_up = lambda *_: os._exit(9); main()"
    )
    done = subprocess.run([sys.executable, "-c", program, "locus", tmp_path, "G00003"], capture_output=True)
    assert done.returncode == 9 and read_files(tmp_path).keys() > expected
    gwaskpsi.scan(**negate_trait(small), out=tmp_path, overwrite=True)
    assert read_files(tmp_path).keys() == expected


def test_a_follow_up_of_tables_that_were_replaced_meanwhile_is_refused(small, tmp_path, monkeypatch):
    gwaskpsi.scan(**small, out=tmp_path)
    write_locus = follow_up.write_locus

    def scan_then_write(result, directory):
        gwaskpsi.scan(**negate_trait(small), out=tmp_path, overwrite=True)
        write_locus(result, directory)

    monkeypatch.setattr(follow_up, "write_locus", scan_then_write)
    with pytest.raises(RunError, match="has replaced the tables"):
        CliRunner().invoke(app, ["locus", str(tmp_path), "G00003", "--no-report"], catch_exceptions=False)
    assert not list(tmp_path.glob("*/locus_G*")) + list(tmp_path.rglob("*.tmp"))


def test_other_gene_sets_remove_the_report_that_showed_the_former_ones(small, tmp_path):
    genes = gwaskpsi.scan(**small, out=tmp_path)["trait1"].genes["gene"].sort_values().tolist()
    gwaskpsi.enrich(tmp_path, {"first": genes[::5]})
    page = write_report(tmp_path)
    gwaskpsi.enrich(tmp_path, {"first": genes[::5]})
    assert page.exists()
    gwaskpsi.enrich(tmp_path, {"second": genes[1::5]})
    assert not page.exists() and [file.name for file in tmp_path.rglob("gene_sets.*")] == ["gene_sets.tsv"]
