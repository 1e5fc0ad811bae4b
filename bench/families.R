# Usage: Rscript families.R PEER IN.csv OUT.csv, with the files of accuracy_peers.py.
# PEER is a family, for gam. "bam" fits counts, and writes its CPU time before its predictions.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
rows <- read.csv(arguments[2])

outputs <- lapply(split(rows, rows$draw), function(draw) {
  train <- draw[!is.na(draw$y), ]
  test <- draw[is.na(draw$y), ]
  if (arguments[1] == "bam") {
    fit_counts <- function(data) bam(y ~ te(x1, x2, k = 8), poisson, data, discrete = TRUE)
    fit_counts(head(train, 2000))  # loads the code
    seconds <- system.time(fit <- fit_counts(train))
    return(c(seconds[["user.self"]] + seconds[["sys.self"]], predict(fit, test[-1, ], "response")))
  }
  family <- switch(arguments[1], binomial = binomial(), poisson = poisson(), gamma = Gamma("log"))
  formula <- if ("x2" %in% names(draw)) y ~ te(x1, x2) else y ~ s(x1)
  predict(gam(formula, family, train, weights = w, method = "REML"), test, "response")
})
writeLines(format(unlist(outputs), digits = 12), arguments[3])
