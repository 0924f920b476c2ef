"""scripts/quickstart.py chooses an interpreter, and the extras that it can install."""

import sys
import tomllib

import pytest
import quickstart

NEWER_VERSION = (3, quickstart.PINNED_VERSION[1] + 1)


def test_the_pinned_version_is_the_minimum_and_every_extra_is_listed():
    project = tomllib.loads((quickstart.ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"] == ">=" + quickstart.format_version(quickstart.PINNED_VERSION)
    assert project["optional-dependencies"].keys() - {"test", "dev"} == quickstart.EXTRAS.keys()


@pytest.mark.parametrize("is_installed", [True, False])
def test_a_newer_interpreter_defers_to_the_pinned_one(monkeypatch, is_installed):
    pinned = quickstart.PINNED_VERSION if is_installed else None
    monkeypatch.setattr(
        quickstart, "get_version", lambda command: NEWER_VERSION if command == [sys.executable] else pinned
    )
    assert (quickstart.find_interpreter() != [sys.executable]) == is_installed


def test_an_interpreter_that_does_not_run_has_no_version(tmp_path):
    assert quickstart.get_version([sys.executable]) == sys.version_info[:2]
    assert quickstart.get_version([tmp_path / "missing"]) is None


def test_extras_without_a_wheel_are_left_out_and_named(monkeypatch, capsys):
    monkeypatch.setattr(quickstart, "has_wheel", lambda python, distribution: distribution != "cyvcf2")
    assert quickstart.select_extras("python", NEWER_VERSION) == ["test", "dask", "pgen", "bgen"]
    assert "Leaving out the extra vcf: cyvcf2 has no wheel" in capsys.readouterr().err
