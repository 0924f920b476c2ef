"""The methods of a joint scan, as rows like those of `association.methods`."""

from gwaskpsi.association.methods import CAUCHY, COMBINED, ChosenMethods, Method

TOGETHER = "Traits together"
_TESTS = [
    Method("any_snp", TOGETHER, "the single-SNP tests of an effect on any of the traits", weight=0.3),
    Method("any_ridge", TOGETHER, "a ridge regression of all traits", weight=0.15, judges_inflation=True),
    Method("common_snp", TOGETHER, "the single-SNP tests of one effect on all traits", weight=0.25),
    Method("common_ridge", TOGETHER, "a ridge regression with the same effects on all traits", weight=0.1),
    Method("one_trait", TOGETHER, "the single-SNP tests of each trait alone", weight=0.2),
    Method("differs", TOGETHER, "the single-SNP tests of effects that differ between the traits"),
]
_WEIGHTS = {method.name: method.weight for method in _TESTS if method.weight}
_JOINT = Method("joint", COMBINED, "a weighted Cauchy combination", reference=CAUCHY, parts=_WEIGHTS)
TABLE = {method.name: method for method in (_JOINT, *_TESTS)}
METHODS = ChosenMethods(tuple(TABLE), "joint", TABLE)
JUDGES = ChosenMethods(("any_ridge",), "any_ridge", TABLE)
