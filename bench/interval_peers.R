# Usage: Rscript interval_peers.R PEER IN.csv OUT.csv, with the input of accuracy_peers.R.
# OUT gets a line for each point to predict: the mean, its standard error, the error's standard
# deviation and the 97.5% quantile to use.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)

peers <- list(
  gam = function(train, at, variables) {
    k <- min(c(20, 40, 60, 70)[length(variables)], floor(0.8 * nrow(unique(train[variables]))))
    fit <- gam(as.formula(sprintf("y ~ s(%s, k = %d)", toString(variables), k)),
               data = train, method = "REML")
    mean <- predict(fit, at, se.fit = TRUE)
    cbind(mean$fit, mean$se.fit, sqrt(fit$sig2), qt(0.975, fit$df.residual))
  },
  gaulss = function(train, at, variables) {
    fit <- gam(list(y ~ s(x1, k = 20), ~ s(x1)), data = train, family = gaulss())
    both <- predict(fit, at, type = "response", se.fit = TRUE)
    cbind(both$fit[, 1], both$se.fit[, 1], 1 / both$fit[, 2], qnorm(0.975))
  }
)

rows <- read.csv(arguments[2])
answers <- lapply(split(rows, rows$draw), function(one) {
  one <- one[, colSums(!is.na(one)) > 0]
  peers[[arguments[1]]](one[!is.na(one$y), ], one[is.na(one$y), ], setdiff(names(one), c("draw", "y")))
})
write.table(do.call(rbind, answers), arguments[3], row.names = FALSE, col.names = FALSE)
