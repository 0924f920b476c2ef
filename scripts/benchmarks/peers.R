# Times the R peers for scans.py, and prints numbers alone.
# Usage: Rscript benchmark_peers.R SEED TASK SAMPLES REPLICATES FILE...
# Each file holds doubles, column by column: the trait, then a window's dosages or some kernels side by side.
arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[3])
replicates <- as.integer(arguments[4])
inputs <- lapply(arguments[-(1:4)], function(path) matrix(readBin(path, "double", file.size(path) / 8), n))
y <- inputs[[1]][, 1]
set.seed(as.integer(arguments[1]))

cpu <- function(work) sum(system.time(work, gcFirst = FALSE)[c("user.self", "sys.self")])
kernels_of <- function(input) lapply(seq_len(ncol(input) %/% n), function(k) input[, 1 + (k - 1) * n + 1:n])

# Seconds a window, with the genotypes in memory and the null model fitted.
skat <- function() {
  null <- SKAT::SKAT_Null_Model(y ~ 1, out_type = "C")
  windows <- lapply(inputs, function(input) input[, -1, drop = FALSE])
  test <- function(window) suppressWarnings(SKAT::SKAT(window, null, kernel = "linear"))
  lapply(head(windows, 3), test)  # loads and compiles
  median(replicate(3, cpu(lapply(windows, test)))) / length(windows)
}

# The seconds of a gene's twelve tests with next to no replicates, and with those asked for.
gene <- function() {
  kernels <- kernels_of(inputs[[1]])
  twelve_tests <- function(count) {
    test <- function(chosen, event) {
      kernelPSI::kernelPSI(y, kernels[chosen], event, "all", n_replicates = count, burn_in = count %/% 5)
    }
    for (size in pmin(if (length(kernels) > 6) c(1, 3, 6) else c(1, 2, 4), length(kernels))) {
      chosen <- kernelPSI::FOHSIC(kernels, y %o% y, size)
      test(chosen, kernelPSI::forwardQ(kernels, chosen))
    }
    path <- kernelPSI::adaFOHSIC(kernels, y %o% y)
    test(path$selection[seq_len(path$n)], kernelPSI::adaQ(kernels, path$selection, path$n))
  }
  twelve_tests(5)  # loads and compiles
  c(cpu(twelve_tests(5)), cpu(twelve_tests(replicates)))
}

# The seconds of the sampler alone, given three selected kernels, and its effective sample size for the
# share of HSIC statistics above their median, from the chain's autocorrelations down to the first negative one.
chain <- function() {
  kernels <- kernels_of(inputs[[1]])
  chosen <- kernelPSI::FOHSIC(kernels, y %o% y, 3)
  event <- kernelPSI::forwardQ(kernels, chosen)
  seconds <- cpu(draws <- kernelPSI::sampleH(event, y, replicates, burn_in = replicates %/% 5))
  statistic <- colSums(draws * (kernelPSI::quadHSIC(Reduce(`+`, kernels[chosen])) %*% draws))
  above <- as.numeric(statistic > median(statistic))
  correlation <- acf(above, lag.max = replicates %/% 2, plot = FALSE)$acf
  lags <- c(which(correlation < 0), length(correlation))[1] - 1
  c(seconds, replicates / (2 * sum(correlation[seq_len(lags)]) - 1))
}

cat(switch(arguments[2], skat = skat(), gene = gene(), chain = chain()), "\n")
