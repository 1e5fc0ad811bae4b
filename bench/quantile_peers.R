# Usage: Rscript quantile_peers.R PEER IN.csv OUT.csv, with the input of accuracy_peers.R.
# PEER is mqgam's formula. OUT gets a line for each point to predict: the 5%, 50%
# and 95% quantiles, and the seconds that the fit and its predictions took.
suppressMessages(library(qgam))
arguments <- commandArgs(TRUE)
levels <- c(0.05, 0.5, 0.95)
formula <- eval(str2lang(arguments[1]))

rows <- read.csv(arguments[2])
answers <- lapply(split(rows, rows$draw), function(one) {
  start <- Sys.time()
  capture.output(fit <- mqgam(formula, data = one[!is.na(one$y), ], qu = levels))
  quantiles <- do.call(cbind, qdo(fit, levels, predict, newdata = one[is.na(one$y), ]))
  cbind(quantiles, as.numeric(Sys.time() - start, units = "secs"))
})
write.table(do.call(rbind, answers), arguments[3], row.names = FALSE, col.names = FALSE)
