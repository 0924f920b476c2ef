"""Chromosome names: text, of any species, spelt differently from one file to the next."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from unicodedata import normalize

import pandas as pd

from gwaskpsi.arrays import Ints

_PREFIX = re.compile(r"^(chromosome|chrom|chr|ch)[\s_.-]?(?=.)")
_ORGANELLES = {"m": "mt", "mito": "mt", "mitochondria": "mt", "mitochondrion": "mt"}
_PLASTIDS = {"c", "pt", "pltd", "chloroplast"}
_PLINK_CODES = {"x": 1, "y": 2, "xy": 3, "mt": 4}  # PLINK numbers these on from the last autosome
_FEWEST_AUTOSOMES = 18  # of the species that PLINK numbers so: the pig


@lru_cache(maxsize=2**17)
def key(name: str) -> str:
    """Reduce a chromosome's name to what its spellings have in common.

    Parameters
    ----------
    name : str

    Returns
    -------
    str
        `1` for each of `Chr1`, `chr01` and `1`.
    """
    name = normalize("NFKC", name).strip().lower()
    if name not in _PLASTIDS:
        name = _PREFIX.sub("", name)
    name = re.sub(r"(?<![0-9])0+(?=[0-9])", "", name)
    return "pt" if name in _PLASTIDS else _ORGANELLES.get(name, name)


def in_order(names: Iterable[str]) -> list[str]:
    """Sort chromosomes' names in natural order: 1, 2, 10, X, Y, MT, then the scaffolds.

    Parameters
    ----------
    names : iterable of str

    Returns
    -------
    list of str
        Each name once.
    """

    def rank(name: str) -> tuple[object, ...]:
        short = key(name)
        group = 0 if short[:1].isdigit() else _PLINK_CODES.get(short, 5)
        return group, re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), short), name

    return sorted(set(names), key=rank)


def match(
    names: Iterable[str], targets: Iterable[str], aliases: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Pair chromosomes' names with their spellings in another file.

    Parameters
    ----------
    names, targets : iterable of str
    aliases : mapping, optional
        Other names for some of `names`, as NCBI's annotations give for their accessions.

    Returns
    -------
    dict
        The target of each name that has one. Two names never get the same target.
    """
    names, targets = set(names), set(targets)
    pairs = {name: name for name in names & targets}
    for other in ({}, aliases or {}):
        ours, theirs = defaultdict(list), defaultdict(list)
        for name in names - pairs.keys():
            ours[key(other.get(name, name))].append(name)
        for target in targets - set(pairs.values()):
            theirs[key(target)].append(target)
        pairs |= {ours[k][0]: theirs[k][0] for k in ours if len(ours[k]) == len(theirs[k]) == 1}
    spelt = {name: (aliases or {}).get(name, name) for name in names}
    pairs |= _numbered(spelt, {target: target for target in targets}, pairs)
    reverse = {target: name for name, target in pairs.items()}
    pairs |= {name: target for target, name in _numbered({t: t for t in targets}, spelt, reverse).items()}
    return pairs


def _numbered(
    lettered: Mapping[str, str], numbered: Mapping[str, str], done: dict[str, str]
) -> dict[str, str]:
    """Pair X, Y, XY and MT with PLINK's numbers for them, where those cannot be autosomes.

    The numbers follow the last autosome of the side that has letters. By PLINK's default they are 23 to 26
    in any species, which shows as a gap before 23.
    """
    keys = {key(spelling): name for name, spelling in lettered.items()}
    every = {key(spelling): name for name, spelling in sorted(numbered.items())}
    taken = set(done.values())
    free = {short: name for short, name in every.items() if name not in taken}
    autosomes, numbers = ({int(k) for k in side if re.fullmatch("[0-9]{1,2}", k)} for side in (keys, every))
    last = max(autosomes, default=0)
    if last == 22 or (last < 22 and 22 not in numbers and numbers & {23, 25}):
        last = 22
    elif len(autosomes) < max(last, _FEWEST_AUTOSOMES):
        return {}
    if "x" not in keys or "x" in every or max(numbers, default=0) > last + len(_PLINK_CODES):
        return {}
    return {
        keys[letter]: free[str(last + offset)]
        for letter, offset in _PLINK_CODES.items()
        if letter in keys and keys[letter] not in done and str(last + offset) in free
    }


def ranks(chrom: pd.Series) -> Ints:
    """Number the chromosomes of some rows in genome order, for sorting.

    Parameters
    ----------
    chrom : Series

    Returns
    -------
    ndarray
        Each row's place in `in_order` of the names that occur.
    """
    return pd.Index(in_order(chrom.unique())).get_indexer(chrom)
