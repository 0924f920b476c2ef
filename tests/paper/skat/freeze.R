# Simulates samples.tsv and writes the p-values of R's SKAT on it to expected.tsv.
# Run in this folder: Rscript freeze.R. The committed answers are those of SKAT 2.2.5.
set.seed(1)
n <- 120
m <- 60
haplotypes <- function() {
  latent <- matrix(rnorm(n * m), n) %*% chol(0.8^abs(outer(1:m, 1:m, "-")))
  sweep(latent, 2, qnorm(seq(0.15, 0.85, length.out = m)), "<")
}
g <- haplotypes() + haplotypes()
g[, 41:60] <- 2 * haplotypes()[, 41:60]  # as in inbred lines
covariates <- round(cbind(rnorm(n), g[, 10] + rnorm(n)), 3)
y <- round(sapply(seq(0, 1, length.out = 10), function(effect) {
  effect * rowSums(g[, c(3, 25, 50)]) + 0.3 * covariates[, 1] + rnorm(n)
}), 3)
samples <- data.frame(y = y, covariate = covariates, snp = g)
write.table(samples, "samples.tsv", sep = "\t", quote = FALSE, row.names = FALSE)

windows <- data.frame(first = c(3, 1, 11, 41, 1), last = c(3, 6, 40, 60, 60))
cases <- merge(windows, expand.grid(trait = 1:10, adjusted = 0:1))
answers <- apply(cases, 1, function(case) {
  trait <- y[, case["trait"]]
  null <- SKAT::SKAT_Null_Model(if (case["adjusted"]) trait ~ covariates else trait ~ 1, out_type = "C")
  window <- g[, case["first"]:case["last"], drop = FALSE]
  fit <- suppressWarnings(SKAT::SKAT(window, null, kernel = "IBS", weights = rep(1, ncol(window))))
  c(p = fit$p.value, converged = fit$param$Is_Converged)
})
write.table(cbind(cases, t(answers)), "expected.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
