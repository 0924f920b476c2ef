"""The options of a scan. Each one's default, check and help stand here, for the command and for Python."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import Any

from gwaskpsi import parsers
from gwaskpsi.errors import InputError
from gwaskpsi.parsers import parse_bases, parse_region

__all__ = [
    "CHOICES",
    "PRESETS",
    "Settings",
    "Sources",
    "flag",
    "parse_bases",
    "parse_region",
    "spell",
    "split_options",
]

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "maf": 0.10,
        "maf_exclusive": True,
        "structure": "pcs",
        "n_pcs": None,
        "transform": "none",
        "null_model": "plain",
        "trait_type": "continuous",
        "sigma": 1.0,
        "size_from_list": True,
        "score": "unbiased",
        "condition_on": "order",
        "two_sided": True,
        "published_only": True,
    }
}


def _option(default: Any, parse: Any, metavar: str, help: str, repeats: bool = False) -> Any:
    return field(
        default=default, metadata={"parse": parse, "metavar": metavar, "help": help, "repeats": repeats}
    )


def _source(help: str, metavar: str = "FILE", repeats: bool = False) -> Any:
    return _option(None, None, metavar, help, repeats)


def _switch(help: str) -> Any:
    return _option(False, parsers.switch, "", help)


def _choice(choices: str, help: str, optional: bool = False) -> Any:
    """The first choice is the default, unless the option may be left unset."""
    names = tuple(choices.split("|"))
    return _option(None if optional else names[0], partial(parsers.choice, names), choices, help)


def _number(default: float | None, allowed: Callable[[float], bool], wanted: str, help: str) -> Any:
    return _option(default, partial(parsers.number, allowed, wanted), "X", help)


def _whole(default: int | None, least: int, help: str) -> Any:
    return _option(default, partial(parsers.whole, least), "N", help)


@dataclass(frozen=True, kw_only=True)
class Sources:
    """Where the inputs are. Tables may be paths or DataFrames, and lists may be Python lists."""

    bfile: Any = _source("PLINK .bed, .bim and .fam. Repeat it, or use {chr}, for several.", "PREFIX", True)
    vcf: Any = _source("VCF or BCF genotypes, instead of --bfile.", repeats=True)
    pgen: Any = _source("PLINK 2 genotypes, instead of --bfile.", "PREFIX", True)
    genotypes: Any = _source("HapMap, .ped, BGEN, or a table of numbers or allele letters.", repeats=True)
    map: Any = _source("SNP, chromosome and position, where --genotypes lacks them.")
    chr_map: Any = _source("Each chromosome's name in the genotypes and in the annotation.")
    effects: Any = _source("The variants' predicted consequences. Default: the VCF's own.")
    sumstats: Any = _source("A GWAS's results, instead of --pheno. The genotypes are the LD reference.")
    genes: Any = _source("Annotation: GFF3, GTF, BED, MAGMA, PLINK or a table with a header.")
    sets: Any = _source("SNP sets given by id, instead of --genes.")
    gene_list: Any = _source("Genes to scan. Default: every gene.")
    pheno: Any = _source("Traits. Default: those in the .fam.")
    trait: Any = _source("Names separated by commas, or 'all'. Default: the only trait.", "NAMES", True)
    covar: Any = _source("Numeric and categorical covariates.")
    kinship: Any = _source("A kinship matrix. Default: computed from the SNPs.")
    keep: Any = _source("Use only these samples.")
    remove: Any = _source("Leave these samples out.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything but the input files that a result depends on. A pair is for (small, large) genes."""

    # Reading
    missing: tuple[str, ...] | None = _option(
        None, parsers.names, "CODES", "What means missing besides NA, '.' and nothing. Default: -9."
    )
    row_order: bool = _switch("The sheets have no ids, and their rows are in the order of the genotypes.")
    average_replicates: bool = _switch("Average the rows of a sample that occurs more than once.")
    categorical: tuple[str, ...] = _option(
        (), parsers.names, "NAMES", "Covariates whose numbers are categories."
    )
    covar_name: tuple[str, ...] | None = _option(
        None, parsers.some_names, "NAMES", "Columns of --covar to use. Default: all."
    )
    environment: tuple[str, ...] = _option(
        (), parsers.names, "COLUMNS", "Columns of a trial sheet that name its sites, years and blocks."
    )
    ploidy: int | None = _whole(None, 1, "Copies of each chromosome. Default: from the calls.")
    coding: str | None = _option(
        None, str, "CODING", "What the numbers of --genotypes mean. Default: inferred."
    )
    chromosomes: tuple[str, ...] | None = _option(
        None, parsers.some_names, "NAMES", "Chromosomes to scan, such as 1-3,X. Default: all."
    )
    region: tuple[str, ...] = _option(
        (), parsers.regions, "CHR:START-END", "Scan the genes there. May be repeated.", True
    )
    condition: tuple[str, ...] = _option(
        (), parsers.names, "SNPS", "SNPs to take as covariates, separated by commas."
    )

    # Windows
    upstream: int = _option(
        20_000, parse_bases, "SIZE", "Added before a gene, by its strand. Default: --window."
    )
    downstream: int = _option(20_000, parse_bases, "SIZE", "Added after a gene. Default: --window.")
    window_auto: bool = _switch("The same as --window auto: a window from the panel's LD and SNP spacing.")
    maf: float = _number(
        0.05,
        lambda x: 0 <= x < 0.5,
        "from 0 to below 0.5",
        "Least minor allele frequency among the trait's samples.",
    )
    maf_exclusive: bool = _switch("Drop the SNPs that are exactly at --maf too.")
    max_missing: float = _number(
        0.1, lambda x: 0 <= x <= 1, "from 0 to 1", "Largest fraction of missing calls of a SNP."
    )
    size_threshold: int | None = _whole(
        None, 1, "SNP count from which a gene is large. Default: the median, at least 24."
    )
    size_from_list: bool = _switch("Take that median over the scanned genes, not over the annotation.")

    # Null model
    structure: str = _choice(
        "lmm|pcs|none",
        "Correct by a mixed model, by principal components (unrelated samples only), or not at all.",
    )
    n_pcs: int | None = _option(
        5, parsers.n_pcs, "N|auto", "Components for --structure pcs; auto adds them until inflation is gone."
    )
    transform: str = _choice("rint|none", "Rank-based inverse normal transform of the trait, or none.")
    null_model: str = _choice(
        "auto|plain",
        "Add to the model what the trait calls for, or keep to the given covariates and the kinship.",
    )
    trait_type: str = _choice("auto|continuous|discrete", "Discrete means binary, counts or many ties.")
    sigma: float | None = _number(
        None, lambda x: x > 0, "above 0", "Take the standardised residual's standard deviation as known."
    )

    # Kernels and their selection
    kernel: str = _choice("ibs|weighted_ibs|linear|gaussian|polynomial", "The kernel of a cluster.")
    clusters: tuple[int, int] = _option(
        (6, 12), parsers.clusters, "N[/N]", "Clusters of a small/large gene. Default: 6/12."
    )
    n_select: tuple[tuple[int, ...], tuple[int, ...]] = _option(
        ((1, 2, 4), (1, 3, 6)), parsers.n_select, "SIZES[/SIZES]", "Clusters to select in a small/large gene."
    )
    score: str = _choice("centred|biased|unbiased|krr|kpcr", "What ranks the kernels.")
    strategy: str = _choice("screening|forward|backward", "How kernels are selected.")
    condition_on: str = _choice("set|order", "The selection event: the set of kernels, or their order too.")
    penalty: float = _number(0.0, lambda x: x >= 0, "from 0", "Taken off the score for each selected kernel.")
    two_sided: bool = _switch("In krr and kpcr, count a fit worse than chance as a signal too.")

    # Tests
    methods: tuple[str, ...] | None = _option(
        None, parsers.methods, "NAMES", "Tests to run; without omnibus, the first gives p. Default: all."
    )
    burden: bool = _switch("Add the burden tests. Predicted consequences switch this on by themselves.")
    published_only: bool = _switch(
        "Without --methods, leave out omnibus and its searches; kernelpsi gives p."
    )
    preset: str | None = _choice(
        "paper", "The settings of the kernelPSI paper's case study. Other options override them.", True
    )
    screen: bool = _switch("Run the costly tests only on genes that a fast first pass finds promising.")
    cis: bool = _switch("Test each trait that is named after a gene against that gene alone.")
    joint: bool = _switch("Also test the traits together, into the folder joint.")
    correction: str = _choice(
        "genome|bonferroni|fdr", "What --alpha applies to: p_genome, p_bonferroni or q."
    )
    alpha: float = _number(
        0.05,
        lambda x: 0 < x <= 1,
        "above 0 and at most 1",
        "A gene is significant if its corrected p-value is below this.",
    )
    precision: float = _number(
        0.1, lambda x: 0 < x <= 1, "above 0 and at most 1", "Relative standard error of sampled p-values."
    )
    seed: int = _whole(0, 0, "Seed of the samplers.")

    @classmethod
    def from_options(cls, **options: Any) -> Settings:
        """Check options as users give them.

        Parameters
        ----------
        **options
            Text or values; None means the default. `window` sets both sides, and `chr` is `chromosomes`.
            An option that is given wins over the preset.

        Returns
        -------
        Settings
        """
        if "chr" in options:
            options["chromosomes"] = options.pop("chr")
        if str(options.get("window")).lower() == "auto":
            options |= {"window": None, "window_auto": True}
        values = {name: _parse(name, value) for name, value in options.items() if value is not None}
        if "window" in values:
            values = dict.fromkeys(("upstream", "downstream"), values.pop("window")) | values
        settings = cls(**PRESETS.get(values.get("preset", ""), {}) | values)
        for clusters, sizes in zip(settings.clusters, settings.n_select, strict=True):
            if min(sizes) > clusters:
                raise InputError(
                    f"--n-select asks for {min(sizes)} of only {clusters} clusters. "
                    "Lower it, or raise --clusters."
                )
        return settings

    def to_json(self) -> dict[str, Any]:
        """Give the settings as run.json stores them.

        Returns
        -------
        dict
            Options that `from_json` turns into these settings again.
        """
        values = asdict(self) | {"n_pcs": "auto" if self.n_pcs is None else self.n_pcs}
        return {name: _as_lists(value) for name, value in values.items()}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Settings:
        """Read the settings of a run.json.

        Parameters
        ----------
        values : dict

        Returns
        -------
        Settings
        """
        return cls.from_options(**values)


CHOICES = {
    option.name: tuple(option.metadata["metavar"].split("|"))
    for option in fields(Settings)
    if getattr(option.metadata["parse"], "func", None) is parsers.choice
}


def split_options(options: dict[str, Any]) -> tuple[Sources, Settings]:
    """Tell the inputs from the settings, and check the settings.

    Parameters
    ----------
    options : dict
        Keywords of `gwaskpsi.scan`.

    Returns
    -------
    Sources, Settings
    """
    inputs = {field.name for field in fields(Sources)}
    settings = Settings.from_options(**{name: value for name, value in options.items() if name not in inputs})
    return Sources(**{name: value for name, value in options.items() if name in inputs}), settings


def flag(name: str) -> str:
    """Spell a keyword as the command line does.

    Parameters
    ----------
    name : str

    Returns
    -------
    str
    """
    return "--chr" if name == "chromosomes" else "--" + name.replace("_", "-")


def _as_lists(value: Any) -> Any:
    return [_as_lists(item) for item in value] if isinstance(value, tuple) else value


def spell(value: Any) -> str:
    """Spell a setting's value as the command line takes it.

    Parameters
    ----------
    value : object

    Returns
    -------
    str
    """
    if isinstance(value, list | tuple):
        return ("/" if value and isinstance(value[0], list | tuple) else ",").join(
            map(spell, value)
        ) or "empty"
    return "unset" if value is None else str(value)


def _parse(name: str, value: Any) -> Any:
    known = {option.name: option.metadata["parse"] for option in fields(Settings)} | {"window": parse_bases}
    if name not in known:
        raise InputError(f"There is no option {name!r}. The settings are {', '.join(sorted(known))}.")
    try:
        return known[name](value)
    except ValueError as error:
        raise InputError(f"{flag(name)} cannot be {value!r}: {error}.") from None
