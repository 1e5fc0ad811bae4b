# Usage: Rscript table_worker.R gam IN.csv OUT.csv, with the files of table_worker.py.
# The model is additive. It has at most one coefficient per two rows, and a column with fewer than
# four distinct values enters linearly.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
rows <- read.csv(arguments[2])
variables <- setdiff(names(rows), c("draw", "y"))

outputs <- lapply(split(rows, rows$draw), function(fold) {
  train <- fold[!is.na(fold$y), ]
  distinct <- sapply(train[variables], function(x) length(unique(x)))
  k <- pmin(10, distinct, nrow(train) %/% (2 * length(variables)))
  terms <- ifelse(k < 4, variables, sprintf('s(%s, k = %d, bs = "cr")', variables, k))
  formula <- reformulate(terms[distinct > 1], "y")
  seconds <- system.time({
    fit <- suppressWarnings(gam(formula, data = train, method = "REML"))
    prediction <- predict(fit, fold[is.na(fold$y), ])
  })
  cbind(prediction, seconds[["user.self"]] + seconds[["sys.self"]], NA, NA)
})
write.table(do.call(rbind, outputs), arguments[3], na = "nan", row.names = FALSE, col.names = FALSE)
