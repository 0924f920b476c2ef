"""A methods paragraph for a paper, written from what run.json records."""

import re
from collections.abc import Iterable
from typing import Any

from gwaskpsi.association.methods import STATISTICS, Method, method_table
from gwaskpsi.enrichment.api import METHOD as GENE_SETS_METHOD
from gwaskpsi.loci import METHOD as LOCI_METHOD
from gwaskpsi.reporting import facts
from gwaskpsi.reporting.facts import counted, listed
from gwaskpsi.reporting.findings import gene_sets_of
from gwaskpsi.results.folder import TraitResult
from gwaskpsi.settings import Settings

FDR = (
    "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach "
    "to multiple testing. J R Stat Soc B 57:289–300."
)
MIXED_MODEL = (
    "Kang HM, Sul JH, Service SK, Zaitlen NA, Kong S, Freimer NB, Sabatti C, Eskin E (2010). Variance "
    "component model to account for sample structure in genome-wide association studies. "
    "Nat Genet 42:348-354."
)
LOGISTIC_MIXED_MODEL = (
    "Chen H, Wang C, Conomos MP, et al. (2016). Control for population structure and relatedness for binary "
    "traits in genetic association studies via logistic mixed models. Am J Hum Genet 98:653-666."
)
_KERNELS = {"ibs": "an identity-by-state (IBS)", "weighted_ibs": "a weighted IBS", "gaussian": "a Gaussian"}
_SCORES = {"krr": "kernel ridge prototype", "kpcr": "kernel principal-component prototype"}
_KINSHIPS = {
    "given": "a supplied kinship matrix",
    "other chromosomes": "a kinship computed from standardised SNPs, leaving out the tested chromosome",
    "all SNPs": "a kinship computed from all standardised SNPs",
}


def methods_paragraph(result: TraitResult) -> tuple[str, list[str]]:
    """Describe how a result was made. Methods that gave no p-value go unmentioned.

    Parameters
    ----------
    result : TraitResult

    Returns
    -------
    paragraph : str
    references : list of str
        Those that it cites, in alphabetical order.
    """
    run = result.run
    settings = Settings.from_json(run["settings"])
    ran = facts.methods(facts.methods_run(result))
    primary = facts.methods([run["primary"]])[run["primary"]]
    combined = facts.methods(name for name in run["combines"] if name != primary.name)
    parts = {name: method for name, method in combined.items() if _has_run(run, ran, method)}
    sentences = [
        f"We tested {counted(run['n_corrected'], 'gene')} for association with {_traits(run)}"
        f"{facts.in_samples(run)}, using gwaskpsi {run['versions']['gwaskpsi']}.",
        facts.scope_warning(run),
        _snps(run, settings),
        *_null_model(run, settings),
        *_selection(run, settings, ran, [primary, *parts.values()]),
        *_gene_p(run, ran, primary, parts),
        _significance(run, [primary, *parts.values()]),
        *_follow_up(result),
    ]
    text = " ".join(filter(None, sentences))
    known = {
        FDR,
        MIXED_MODEL,
        LOGISTIC_MIXED_MODEL,
        *(method.reference for method in (primary, *method_table(settings).values()) if method.reference),
    }
    return text, sorted((reference for reference in known if _citation(reference) in text), key=str.casefold)


def _count_fully_tested(run: dict[str, Any]) -> int:
    return run["n_corrected"] - run.get("n_first_pass", 0)


def _has_run(run: dict[str, Any], ran: dict[str, Method], part: Method) -> bool:
    """Return whether a part of the genes' p-value tested any gene, in the first pass or in full."""
    if run.get("n_first_pass") and part.first_pass and not part.needs_consequences:
        return True
    return part.name in ran if part.name in run["methods"] else _count_fully_tested(run) > 0


def _citation(reference: str) -> str:
    """`Wu et al. 2011`, given `Wu MC, Lee S, Cai T (2011). ...`."""
    if not (match := re.match(r"(.+?) \((\d{4})\)", reference)):
        return reference
    surnames = [author.rsplit(" ", 1)[0] for author in match[1].split(", ")]
    return f"{listed(surnames) if len(surnames) < 3 else surnames[0] + ' et al.'} {match[2]}"


def _cited(method: Method) -> str:
    return method.description + (f" ({_citation(method.reference)})" if method.reference else "")


def _traits(run: dict[str, Any]) -> str:
    return f"{listed(run['joint']['traits'])}, jointly," if run.get("joint") else run["trait"]


def _bases(count: int) -> str:
    return f"{count // 1000:,} kb" if count and count % 1000 == 0 else f"{count:,} bp"


def _snps(run: dict[str, Any], settings: Settings) -> str:
    if "sets" in run["inputs"]:
        members = "each gene's SNPs were those of a supplied set"
    elif settings.upstream == settings.downstream:
        members = f"each gene took those within {_bases(settings.upstream)} of its span"
    else:
        members = (
            f"each gene took those from {_bases(settings.upstream)} upstream to "
            f"{_bases(settings.downstream)} downstream of its span"
        )
    bound = "above" if settings.maf_exclusive else "of at least"
    return (
        f"We kept SNPs with a minor allele frequency {bound} {settings.maf:g} and at most "
        f"{100 * settings.max_missing:g}% missing calls in "
        f"{'the reference' if run.get('sumstats') else 'these samples'}; {members}."
    )


def _null_model(run: dict[str, Any], settings: Settings) -> Iterable[str]:
    null = run["null"]
    yield from run.get("description", [])
    if trial := run.get("trial"):
        h2 = trial["broad_sense_heritability"]
        yield (
            f"The trait's values were the lines' adjusted means over {counted(trial['n_plots'], 'plot')} in "
            f"{counted(trial['n_environments'], 'environment')}"
            + ("." if h2 is None else f" (broad-sense heritability {h2:.2f}).")
        )
    if run.get("joint") and settings.structure == "lmm":
        yield f"Relatedness was accounted for by mixed models ({_citation(MIXED_MODEL)})."
    if not null.get("trait_type"):
        return
    if null["trait_type"] == "binary":
        yield f"The trait was binary ({counted(null['n_cases'], 'case')}) and had a logistic null model."
    elif null["transform"] == "rint":
        yield "The trait was transformed to normal scores by rank."
    else:
        yield "The trait was not transformed."
    if null["trait_type"] != "continuous":
        yield "As it is not continuous, SNP scores were corrected to match their saddlepoint tails."
    fixed = ["the supplied covariates"] * ("covar" in run["inputs"])
    fixed += [f"the genotypes at {listed(settings.condition)}"] if settings.condition else []
    if fixed:
        yield f"The null model included {listed(fixed)}."
    if null["structure"] == "lmm" and null["kinship"]:
        fit = f"{_citation(MIXED_MODEL)}; REML"
        if null["trait_type"] == "binary":
            fit = f"{_citation(LOGISTIC_MIXED_MODEL)}; penalised quasi-likelihood"
        elif not facts.is_h2_at_cap(run):
            fit += f"; h² = {run['h2']:.2f}"
        yield f"Relatedness was accounted for by a mixed model ({fit}) with {_KINSHIPS[null['kinship']]}."
    elif null["n_pcs"]:
        yield f"Population structure was accounted for by {counted(null['n_pcs'], 'principal component')}."
    else:
        yield "No correction was made for population structure."
    yield from null.get("adjustments", [])
    if settings.sigma is not None:
        yield f"The residual was standardised, and σ = {settings.sigma:g} was taken as known."


def _selection(
    run: dict[str, Any], settings: Settings, ran: dict[str, Method], in_p: list[Method]
) -> Iterable[str]:
    """The selective tests, if any was reported or is part of a combination that was."""
    selective = [method for method in ran.values() if method.n_select]
    table = method_table(settings)
    has_kernelpsi = "kernelpsi" in ran or any(method.name == "kernelpsi" for method in in_p[1:])
    combined = [table[name] for name in table["kernelpsi"].parts if has_kernelpsi]
    if not selective and not combined:
        return
    small, large = settings.clusters
    count = f"{small} clusters"
    if small != large:
        count += f" ({large} for genes with at least {run['size_threshold']} SNPs)"
    yield (
        f"Each gene's SNPs were split by average linkage on 1 − r² into up to {count}, each represented by "
        f"{_KERNELS.get(settings.kernel, 'a ' + settings.kernel)} kernel."
    )
    if combined:
        sizes = listed(settings.n_select[0], "or")
        if settings.n_select[0] != settings.n_select[1]:
            sizes += f" ({listed(settings.n_select[1], 'or')} for the larger genes)"
        sizes += " or an adaptive number"
    else:
        sizes = listed(dict.fromkeys(method.n_select for method in selective), "or")
        sizes = sizes.replace("adaptive", "an adaptive number")
    statistics = dict.fromkeys(STATISTICS[method.statistic] for method in selective)
    strategy = "screening" if settings.strategy == "screening" else f"a {settings.strategy} search"
    penalty = f" with a penalty of {settings.penalty:g} a kernel" if settings.penalty else ""
    yield (
        f"Following kernelPSI ({_citation((selective or combined)[0].reference)}), we selected kernels by "
        f"{strategy} on the {_SCORES.get(settings.score, settings.score + ' HSIC')} score{penalty}, keeping "
        f"{sizes}. We tested their sum{f' with {listed(statistics)}' if statistics else ''}"
        f"{' (likelihood ratios two-sided)' if settings.two_sided else ''}, "
        f"conditional on the {settings.condition_on} of the selected kernels."
    )
    yield (
        f"Conditional p-values were estimated by Monte Carlo, aiming at a relative standard error of "
        f"{100 * settings.precision:g}% (seed {settings.seed})."
    )


def _gene_p(
    run: dict[str, Any], ran: dict[str, Method], primary: Method, parts: dict[str, Method]
) -> Iterable[str]:
    if named := [_cited(method) for method in parts.values() if not method.n_select]:
        yield f"A gene's p-value is {_cited(primary)} of {listed(named)}."
    else:
        yield f"A gene's p-value is that of {_cited(primary)}."
    if run.get("n_first_pass"):
        yield f"A fast first pass gave every gene a valid p-value. {_describe_full_tests(run)}"
    others = [method for name, method in ran.items() if name != primary.name and name not in parts]
    if others := [method for method in others if not method.n_select]:
        scope = "on those genes " if run.get("n_first_pass") else ""
        yield f"For comparison we also ran {scope}{listed(map(_cited, others))}."


def _describe_full_tests(run: dict[str, Any]) -> str:
    if not (count := _count_fully_tested(run)):
        return "No gene was promising enough for more."
    if not (sample_size := run.get("n_sampled")):
        return f"Only {counted(count, 'promising gene')} got every test."
    return (
        f"Only {counted(count, 'gene')} got every test: a random sample of {sample_size:,}, for Kendall's τ, "
        "and any that were promising."
    )


def _significance(run: dict[str, Any], in_p: list[Method]) -> str:
    alpha, p, fdr = run["settings"]["alpha"], f"p < {run['threshold']:.2g}", _citation(FDR)
    if run["settings"]["correction"] == "fdr":
        return f"Genes were significant at a false discovery rate of {alpha:g} ({fdr}), which gave {p}."
    if run["settings"]["correction"] == "bonferroni":
        level = f"a Bonferroni-corrected level of {alpha:g} ({p})"
    else:
        level = (
            f"{p}, the threshold that holds the chance of any false gene in this scan at {alpha:g}, given "
            f"{counted(round(run['n_effective']), 'effectively independent test')}"
        )
        if any(method.draw_effect for method in in_p):
            level += ", as estimated from null traits simulated on these genotypes"
    return f"Genes were significant at {level}; we also report q-values ({fdr})."


def _follow_up(result: TraitResult) -> Iterable[str]:
    if len(result.candidates):
        # Joint scans and summary statistics give no effects.
        yield LOCI_METHOD if result.loci["effect"].count() else LOCI_METHOD.partition(" Effects ")[0]
        if len(result.trait_effects):
            yield "Each locus' effect on each trait was estimated without a correction for selection."
    elif len(result.loci):
        yield "Significant genes were clumped into loci by the distance and the LD between their lead SNPs."
    if gene_sets_of(result) is not None:
        yield GENE_SETS_METHOD
