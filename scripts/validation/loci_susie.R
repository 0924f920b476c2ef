# For loci.py: fit each whitened locus in a folder, and write the SNPs' probabilities in its strongest effect.
for (file in list.files(commandArgs(TRUE)[1], "bin$", full.names = TRUE)) {
  values <- readBin(file, "numeric", file.size(file) / 4, size = 4, endian = "little")
  columns <- matrix(values[-1], values[1])
  fit <- susieR::susie(columns[, -1], columns[, 1], L = 5, intercept = FALSE)
  writeLines(format(fit$alpha[which.max(fit$lbf), ]), paste0(file, ".txt"))
}
