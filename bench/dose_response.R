# Usage: Rscript dose_response.R MODEL IN.csv OUT.csv, with the input of accuracy_peers.R.
# OUT gets a line for each dose to predict: drc's curve there, and its ED50 with its 95% interval.
suppressMessages(library(drc))
arguments <- commandArgs(TRUE)

rows <- read.csv(arguments[2])
answers <- lapply(split(rows, rows$draw), function(one) {
  at <- one[is.na(one$y), "dose", drop = FALSE]
  tryCatch(suppressWarnings({
    fit <- drm(y ~ dose, data = one[!is.na(one$y), ], fct = match.fun(arguments[1])())
    dose <- ED(fit, 50, interval = "delta", display = FALSE)
    cbind(predict(fit, at), dose[1], dose[3], dose[4])
  }), error = function(error) matrix(NA, nrow(at), 4))
})
write.table(do.call(rbind, answers), arguments[3], row.names = FALSE, col.names = FALSE)
