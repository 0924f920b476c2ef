"""The smallest and largest inputs that are accepted, and what the user is told beyond them."""

from gwaskpsi.errors import InputError
from gwaskpsi.settings import Settings

MIN_SAMPLES = 10  # beyond one for each column of covariates
MAX_MIXED_MODEL_SAMPLES = 20_000
MAX_DENSE_KERNEL_SAMPLES = 2_000
MAX_WINDOW_SNPS = 10_000

TOO_MANY_SNPS = f"more than {MAX_WINDOW_SNPS} SNPs: narrow --window, raise --maf or split it with --sets"


def check_sample_size(n_samples: int, trait: str, settings: Settings) -> None:
    """Refuse the settings whose n x n matrices, one for the model or one a cluster, would take hours.

    Parameters
    ----------
    n_samples : int
    trait : str
        Its name, for the message.
    settings : Settings
    """
    limits = []
    if settings.structure == "lmm":
        remedy = "No other --structure is valid for relatives (docs/inputs.md, Limits), so"
        limits.append((MAX_MIXED_MODEL_SAMPLES, "the mixed model", remedy))
    if settings.score == "unbiased":
        limits.append((MAX_DENSE_KERNEL_SAMPLES, "the unbiased score", "Use --score centred, or"))
    if settings.kernel in ("gaussian", "polynomial"):
        limits.append((MAX_DENSE_KERNEL_SAMPLES, f"the {settings.kernel} kernel", "Use --kernel ibs, or"))
    for max_samples, subject, remedy in limits:
        if n_samples > max_samples:
            raise InputError(
                f"Trait {trait} has {n_samples:,} samples, and {subject} takes at most {max_samples:,}. "
                f"{remedy} choose fewer samples with --keep."
            )
