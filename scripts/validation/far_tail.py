"""How often a scan rejects a true null at levels near the genome-wide one, as a multiple of the level.

That takes a million tests, so this is `calibration.py` with the tests that need no sampling and no search.
"""

import calibration


def main(arguments=None) -> None:
    calibration.main(
        arguments, __doc__, traits=500, genes=2000, levels=(1e-3, 1e-4, 1e-5), methods="acat,skat"
    )


if __name__ == "__main__":
    main()
