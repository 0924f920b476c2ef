import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gwaskpsi
from gwaskpsi.reporting.api import write_report
from gwaskpsi.results.folder import is_intact, trait_folder
from gwaskpsi.results.storage import atomic
from gwaskpsi.results.tsv import read_table, to_text

STORED = Path(__file__).parent / "stored" / "format-1"


@pytest.mark.parametrize("stored", sorted(STORED.parent.iterdir()), ids=lambda path: path.name)
def test_a_stored_folder_opens_with_all_its_values_and_gives_a_report(stored, tmp_path):
    out = shutil.copytree(stored, tmp_path / "out")
    result, record = gwaskpsi.read_run(out)["trait"], json.loads((out / "trait" / "run.json").read_text())
    assert is_intact(result.folder, result.run)
    assert record.pop("settings").items() <= result.run["settings"].items()
    assert record.items() <= result.run.items()
    for name in record["tables"]:
        plain = pd.read_csv(out / "trait" / f"{name}.tsv", sep="\t", dtype=str)
        for column, values in getattr(result, name).items():
            if pd.api.types.is_bool_dtype(values):
                assert values.tolist() == (plain[column] == "true").tolist()
            else:
                assert values.dropna().tolist() == plain.pop(column).dropna().astype(values.dtype).tolist()
    assert (result.genes["p"] < result.run["threshold"]).sum() == record["n_significant"] > 0
    assert result.genes["gene"][0] in write_report(result.folder).read_text()


def test_tables_in_memory_are_those_in_the_folder(tmp_path):
    prefix = Path(__file__).parents[2] / "data" / "example"
    inputs = {"bfile": prefix, "genes": f"{prefix}.genes.tsv", "pheno": f"{prefix}.pheno.tsv"}
    inputs |= {"gene_list": ["G00034", "G00101"], "methods": "acat,hsic_1"}
    written, held = (gwaskpsi.scan(**inputs, out=out)["trait"] for out in (tmp_path, None))
    assert held.run | {"tables": 0} == written.run | {"tables": 0}
    for name in written.run["tables"]:
        pd.testing.assert_frame_equal(getattr(held, name), getattr(written, name), rtol=1e-5, atol=0)


def test_another_format_is_refused(tmp_path):
    out = shutil.copytree(STORED, tmp_path / "out")
    record = out / "trait" / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 99}))
    with pytest.raises(gwaskpsi.InputError, match="format version 99"):
        gwaskpsi.read_run(out)
    record.write_text("{")
    with pytest.raises(gwaskpsi.InputError, match="run.json is damaged"):
        gwaskpsi.read_run(out)


def test_text_comes_back_as_it_was_and_is_no_formulas(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "-2+3", "'=kept", "-", "007", "1E5", 'say "hi"', '"', "<b>é</b>", "#1"]
    table = pd.DataFrame(
        {"gene": [*texts, "NA"], "description": [*texts, "a\tb\nc"], "pos": 2**40, "p": 1e-300}
    )
    path = tmp_path / "table.tsv"
    path.write_bytes("".join(to_text(table)).encode())
    assert read_table(path).to_dict("list") == table.assign(description=[*texts, "a b c"]).to_dict("list")
    plain = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
    for column in ("gene", "description"):
        assert plain[column][:6].tolist() == ["'=1+1", "'@SUM(A1)", "'-2+3", "''=kept", "-", "007"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("./\\%2Ea \0", max_size=5), unique=True))
def test_each_trait_gets_a_folder_of_its_own_inside_out(names):
    folders = {trait_folder(Path("out"), name) for name in names}
    assert len(folders) == len(names)
    assert all(folder.parent == Path("out") and not folder.name.startswith(".") for folder in folders)


def test_an_interrupted_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "table"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
