"""Compare the adjusted means of a trial with those of R's lm and lme4.

    python scripts/validation/field_trials.py trial.csv LINE ENVIRONMENT TRAIT [TRAIT ...]

It needs Rscript on the path, with lme4. The arguments after the file name its columns.
"""

import subprocess
import sys
from io import StringIO

import pandas as pd

from gwaskpsi.trials import fit_trial

FITS = """
plots <- read.csv(file("stdin"), colClasses = c("factor", "factor", "numeric"))
ids <- paste0("line", levels(plots$line))
write.csv(data.frame(
    sample = levels(plots$line),
    lm = coef(lm(y ~ 0 + line + env, plots))[ids],
    lme4 = lme4::fixef(lme4::lmer(y ~ 0 + line + (1 | env), plots))[ids],
    variance = lme4::VarCorr(lme4::lmer(y ~ env + (1 | line), plots))$line[1]
), row.names = FALSE)
"""

if __name__ == "__main__":
    path, line, environment, *traits = sys.argv[1:]
    table = pd.read_csv(path, dtype={line: str, environment: str})
    for trait in traits:
        plots = table[[line, environment, trait]].dropna().set_axis(["line", "env", "y"], axis=1)
        trial = fit_trial(plots["y"].to_numpy(), plots["line"], plots[["env"]])
        output = subprocess.check_output(["Rscript", "-e", FITS], input=plots.to_csv(index=False), text=True)
        both = trial.means.merge(pd.read_csv(StringIO(output), dtype={"sample": str}))
        print(
            f"{trait}: r = {both['mean'].corr(both['lm']):.6f} with lm, "
            f"{both['mean'].corr(both['lme4']):.6f} "
            f"with lme4; line variance {trial.summary['variances']['line']:.5f}, lme4 "
            f"{both['variance'][0]:.5f}"
        )
