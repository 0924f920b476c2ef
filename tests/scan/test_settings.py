import json

import pytest

from gwaskpsi import InputError
from gwaskpsi.settings import Settings, parse_bases


@pytest.mark.parametrize("text", ["20kb", "20 KB", "20k", "0.02Mb", "20000", "20000bp", "2e4", 20_000, 2e4])
def test_ways_to_write_a_distance(text):
    assert parse_bases(text) == 20_000


@pytest.mark.parametrize(
    "options",
    [
        *({"window": text} for text in ("", "-5", "1.5", "20,000", "kb", "nan", "9e9Mb")),
        {"maf": "nan"},
        {"alpha": 0},
        {"precision": "fine"},
        {"seed": -1},
        {"seed": 1.5},
        {"two_sided": "no"},
        {"methods": ","},
        {"clusters": "6/12/18"},
        {"n_select": "0"},
        {"n_select": "7", "clusters": 6},
        {"preset": "poster"},
    ],
)
def test_a_bad_value_is_refused_by_its_option(options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        Settings.from_options(**options)


def test_an_unknown_option_is_refused():
    with pytest.raises(InputError, match="no option 'windw'"):
        Settings.from_options(windw=1)


def test_given_options_win_over_the_preset_and_the_window():
    settings = Settings.from_options(preset="paper", maf="0.05", window="5kb", upstream=0, seed=None)
    assert (settings.maf, settings.upstream, settings.downstream, settings.seed) == (0.05, 0, 5000, 0)
    assert (settings.structure, settings.n_pcs, settings.transform, settings.sigma) == (
        "pcs",
        None,
        "none",
        1,
    )
    assert (settings.score, settings.condition_on, settings.two_sided) == ("unbiased", "order", True)


@pytest.mark.parametrize(
    ("value", "sizes"),
    [("1,2/3", ((1, 2), (3,))), ("2,1", ((1, 2), (1, 2))), ([1, 2], ((1, 2), (1, 2))), (3, ((3,), (3,)))],
)
def test_selection_sizes_for_small_and_large_genes(value, sizes):
    assert Settings.from_options(n_select=value).n_select == sizes


@pytest.mark.parametrize(
    "options", [{}, {"preset": "paper"}, {"structure": "pcs", "n_pcs": "auto", "methods": "skat"}]
)
def test_recorded_settings_serve_as_options_again(options):
    settings = Settings.from_options(**options)
    assert Settings.from_options(**json.loads(json.dumps(settings.to_json()))) == settings
