"""Sharing a folder between runs, shards and traits."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import gwaskpsi
from gwaskpsi import InputError, RunError, pipeline
from gwaskpsi.results.derived import register_derived
from gwaskpsi.runs import tasks as runner


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: calls.append(args) or original(*args, **kwargs))
    return calls


def genes_bytes(out, trait="trait1"):
    return (out / trait / "genes.tsv").read_bytes()


@pytest.fixture(scope="module")
def right(small, tmp_path_factory):
    out = tmp_path_factory.mktemp("right")
    gwaskpsi.scan(**small, out=out)
    return genes_bytes(out)


def test_shards_store_no_pickle_and_merge_needs_only_the_folder(small, right, tmp_path):
    inputs = shutil.copytree(Path(small["bfile"]).parent, tmp_path / "inputs")
    moved = small | {name: inputs / Path(small[name]).name for name in ("bfile", "genes", "pheno", "covar")}
    for number in (3, 1, 5, 2, 4):
        assert gwaskpsi.scan(**moved, out=tmp_path, shard=(number, 5)) == {}
    assert {file.suffix for file in tmp_path.glob("*/unfinished/*")} <= {"", ".zip", ".lock"}
    shutil.rmtree(inputs)
    for _ in range(2):
        gwaskpsi.merge(tmp_path)
        assert genes_bytes(tmp_path) == right
    assert not (tmp_path / "trait1" / "unfinished").exists()


def test_more_shards_than_blocks(small, right, tmp_path):
    for number in range(1, 21):
        gwaskpsi.scan(**small, out=tmp_path, shard=(number, 20))
    gwaskpsi.merge(tmp_path)
    assert genes_bytes(tmp_path) == right


def test_merge_names_the_missing_shards(small, right, tmp_path):
    for shard in ("1/4", "3/4"):
        gwaskpsi.scan(**small, out=tmp_path, shard=shard)
    with pytest.raises(RunError, match=r"Missing shards: 2/4, 4/4\."):
        gwaskpsi.merge(tmp_path)
    assert not (tmp_path / "trait1" / "genes.tsv").exists()
    gwaskpsi.scan(**small, out=tmp_path)  # any division of the work may take over
    assert genes_bytes(tmp_path) == right


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 4]) + data[middle + 1 :]


@pytest.mark.parametrize(
    "damage", [flip_a_bit, lambda data: data[:-9], lambda data: b"", lambda data: b"text"]
)
def test_damaged_parts_are_made_again(small, right, tmp_path, monkeypatch, damage):
    gwaskpsi.scan(**small, out=tmp_path, shard="1/2")
    tasks = count_calls(monkeypatch, runner, "scan_block")
    blocks = sorted(tmp_path.glob("*/unfinished/*block*"))
    for file in (blocks[0], *tmp_path.glob("*/unfinished/*cohort*.zip")):
        file.write_bytes(damage(file.read_bytes()))
    gwaskpsi.scan(**small, out=tmp_path, shard="2/2")
    assert len(tasks) == len(list(tmp_path.glob("*/unfinished/*block*"))) - len(blocks) + 1

    (tables,) = tmp_path.glob("*/unfinished/*tables*")
    tables.write_bytes(damage(tables.read_bytes()))
    with pytest.raises(RunError, match=r"Missing shard: 2/2\."):
        gwaskpsi.merge(tmp_path)
    gwaskpsi.scan(**small, out=tmp_path, shard="2/2")
    gwaskpsi.merge(tmp_path)
    assert genes_bytes(tmp_path) == right


@pytest.mark.parametrize("rewrite", [lambda data: data[:3] + data[:2:-1], lambda data: data[:100]])
def test_genotypes_that_change_during_a_scan_stop_it(small, right, tmp_path, monkeypatch, rewrite):
    inputs = shutil.copytree(Path(small["bfile"]).parent, tmp_path / "inputs")
    bed, options = inputs / "panel.bed", small | {"bfile": inputs / "panel", "out": tmp_path}
    original, scan_block, calls = bed.read_bytes(), runner.scan_block, iter(range(1000))

    def meddle(*arguments, **keywords):
        if next(calls) == 3:
            bed.write_bytes(rewrite(original))
        return scan_block(*arguments, **keywords)

    monkeypatch.setattr(runner, "scan_block", meddle)
    with pytest.raises(RunError, match="panel.bed changed while it was being scanned"):
        gwaskpsi.scan(**options)
    assert len(list(tmp_path.glob("*/unfinished/*block*"))) == 3
    bed.write_bytes(original)
    gwaskpsi.scan(**options)
    assert genes_bytes(tmp_path) == right


def test_unfinished_work_of_format_1_is_computed_again(small, right, tmp_path, capfd):
    stored = json.loads((Path(__file__).parents[1] / "results/stored/format-1/trait/run.json").read_text())
    work = tmp_path / "trait1" / "unfinished"
    work.mkdir(parents=True)
    (work / "0123456789ab-null-0.pkl").write_text("never loaded")
    (work.parent / "run.json").write_text(json.dumps(stored | {"trait": "trait1", "finished": False}))
    with pytest.raises(RunError, match="An older gwaskpsi began it"):
        gwaskpsi.merge(tmp_path)
    gwaskpsi.scan(**small, out=tmp_path, progress=True)
    assert "older gwaskpsi, which is computed again" in capfd.readouterr().err
    assert genes_bytes(tmp_path) == right and not work.exists()


def test_a_finished_run_is_not_repeated_unless_a_table_is_damaged(small, right, tmp_path, monkeypatch):
    gwaskpsi.scan(**small, out=tmp_path)
    tasks = count_calls(monkeypatch, runner, "scan_block")
    gwaskpsi.scan(**small, out=tmp_path, overwrite=True)
    assert not tasks
    (tmp_path / "trait1" / "genes.tsv").write_bytes(b"".join(right.splitlines(keepends=True)[:5]))
    with pytest.raises(InputError, match="has 4 rows, but the scan wrote 60"):
        gwaskpsi.read_run(tmp_path)
    gwaskpsi.scan(**small, out=tmp_path)
    assert genes_bytes(tmp_path) == right


def test_another_run_is_refused_by_what_differs(small, right, tmp_path):
    gwaskpsi.scan(**small, out=tmp_path)
    sheet = pd.read_csv(small["pheno"], sep="\t")
    genes = pd.read_csv(small["genes"], sep="\t")
    for change, named in [
        ({"maf": 0.1, "trait": "trait2,trait1"}, "--maf was 0.05 and is now 0.1"),
        ({"methods": "skat"}, "--methods was skat,acat and is now skat"),
        ({"pheno": sheet.assign(trait1=-sheet["trait1"])}, "the trait's values"),
        ({"covar": None}, "the covariates"),
        ({"genes": genes[1:]}, "the content of --genes"),
        ({"gene_list": ["G00003"]}, "the content of --gene-list"),
    ]:
        with pytest.raises(InputError, match=f"{named}.*--overwrite"):
            gwaskpsi.scan(**small | change, out=tmp_path)
    assert genes_bytes(tmp_path) == right
    assert not (tmp_path / "trait2").exists()


def test_overwrite_removes_only_our_files(small, tmp_path):
    gwaskpsi.scan(**small | {"trait": "all"}, out=tmp_path)
    other = genes_bytes(tmp_path, "trait2")
    folder = tmp_path / "trait1"
    ours = [folder / "report.html", folder / "figures" / "manhattan.png"]
    theirs = [folder / "notes.tsv", folder / "figures" / "mine.png", folder / "unfinished" / "todo.txt"]
    for file in ours + theirs:
        file.parent.mkdir(exist_ok=True)
        file.write_text("x")
    register_derived(folder, ours)
    former = genes_bytes(tmp_path)
    for shard in ("1/2", "2/2"):
        gwaskpsi.scan(**small, out=tmp_path, maf=0.2, overwrite=shard == "1/2", shard=shard)
        assert genes_bytes(tmp_path) == former and all(file.exists() for file in ours)
    gwaskpsi.merge(tmp_path)
    assert all(file.exists() for file in theirs)
    assert not any(file.exists() for file in ours) and genes_bytes(tmp_path) != former
    assert genes_bytes(tmp_path, "trait2") == other


def test_a_strangers_table_is_not_replaced_unasked(small, tmp_path):
    (tmp_path / "trait1").mkdir()
    (tmp_path / "trait1" / "genes.tsv").write_text("mine")
    with pytest.raises(InputError, match="not a scan's"):
        gwaskpsi.scan(**small, out=tmp_path)
    assert genes_bytes(tmp_path) == b"mine"


def test_a_trait_added_later_joins_the_summary(small, tmp_path):
    sheet = pd.read_csv(small["pheno"], sep="\t")
    gwaskpsi.scan(**small | {"pheno": sheet.drop(columns="trait2")}, out=tmp_path)
    assert not (tmp_path / "summary.tsv").exists()
    results = gwaskpsi.scan(**small | {"trait": "all"}, out=tmp_path)
    summary = pd.read_csv(tmp_path / "summary.tsv", sep="\t")
    assert set(summary["trait"]) == {"trait1", "trait2"}
    assert summary["p"].is_monotonic_increasing
    assert summary["p"].iloc[0] == min(result.genes["p"].min() for result in results.values())
    tests = sum(result.run["n_effective"] for result in gwaskpsi.read_run(tmp_path).values())
    assert summary["p_study"].to_numpy() == pytest.approx((summary["p"] * tests).clip(upper=1), rel=1e-5)


def test_a_trait_that_fails_does_not_stop_the_others(small, tmp_path, monkeypatch):
    make_null = pipeline.make_null

    def fail_first(cohort, trait):
        if trait.name == "trait1":
            raise InputError("no SNP passes")
        return make_null(cohort, trait)

    monkeypatch.setattr(pipeline, "make_null", fail_first)
    with pytest.warns(UserWarning, match="trait1 was skipped: no SNP passes"):
        gwaskpsi.scan(**small | {"trait": "all"}, out=tmp_path, shard="1/1")
    assert gwaskpsi.merge(tmp_path) == [tmp_path / "trait2"]
    with pytest.raises(InputError, match="no SNP passes"):
        gwaskpsi.scan(**small, out=tmp_path)
    monkeypatch.undo()
    assert "trait1" in gwaskpsi.scan(**small, maf=0.01, out=tmp_path)


def test_a_folder_that_cannot_be_written(small, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RunError, match="Cannot write to .*file/out: Not a directory"):
        gwaskpsi.scan(**small, out=tmp_path / "file" / "out")


def test_a_run_replays_from_its_record(small, tmp_path):
    gwaskpsi.scan(**small, out=tmp_path / "first", window="7kb", structure="pcs", n_select="1,2/3", seed=5)
    run = json.loads((tmp_path / "first" / "trait1" / "run.json").read_text())
    gwaskpsi.scan(**run["inputs"], **run["settings"], trait=run["trait"], out=tmp_path / "again")
    assert genes_bytes(tmp_path / "again") == genes_bytes(tmp_path / "first")
