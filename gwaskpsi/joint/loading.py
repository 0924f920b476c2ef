"""From `--joint` to one more trait of the study."""

import numpy as np
import pandas as pd

from gwaskpsi.errors import InputError
from gwaskpsi.joint.scan import JointTrait
from gwaskpsi.joint.traits import identical_traits
from gwaskpsi.results.folder import JOINT
from gwaskpsi.study import Study

MOST_TRAITS, SAMPLES_A_TRAIT = 50, 5
MOST_BYTES = 2**32  # of the traits' n x n projections


def add_joint(study: Study) -> None:
    """Add the joint test of a study's traits or, if it has one trait from a trial, of its environments.

    Parameters
    ----------
    study : Study
        It gains the trait `joint`, and a note on any traits that are the same.
    """
    traits, ledger = study.traits, study.ledger
    if study.settings.cis:
        raise InputError("--cis tests each trait against its own gene, so --joint has no use. Drop one.")
    if any(name.lower() == JOINT for name in traits):
        raise InputError(
            f"--joint writes to the folder {JOINT}, which is also a trait's name. Rename the trait."
        )
    if len(traits) == 1 and (only := next(iter(traits.values()))).trial is not None:
        traits = study.phenotypes.by_environment(only)
    if len(traits) < 2:
        raise InputError(
            "--joint needs several traits. Name them with --trait, or give one and --environment."
        )

    identical = identical_traits({name: pd.Series(trait.y, trait.samples) for name, trait in traits.items()})
    for pair in identical:
        ledger.note(
            "{trait} is the same as {same_as} in all {n_shared:,} samples that they share, so the joint test "
            "takes {same_as} alone.".format(**pair)
        )
    parts = tuple(traits[name] for name in sorted(traits.keys() - {pair["trait"] for pair in identical}))
    samples = study.samples[np.isin(study.samples, np.concatenate([part.samples for part in parts]))]
    most = min(MOST_TRAITS, len(samples) // SAMPLES_A_TRAIT, MOST_BYTES // (4 * len(samples) ** 2))
    if len(parts) > most:
        raise InputError(
            f"--joint takes at most {most} traits with {len(samples):,} samples, and has {len(parts)}. "
            "Name fewer, related traits with --trait."
        )
    ledger.count("traits", **{JOINT: {"samples": len(samples), "traits": len(parts)}})
    y, covariates = np.zeros(len(samples)), np.empty((len(samples), 0))
    study.traits[JOINT] = JointTrait(
        JOINT,
        samples,
        y,
        covariates,
        parts[0].relatedness,
        parts=tuple(traits.values()),
        tested_parts=parts,
        identical=identical,
    )
