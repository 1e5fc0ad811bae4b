# Usage: Rscript accuracy_peers.R PEER IN.csv OUT.csv
# PEER is a name in `peers`, or a call that fits the table `train`.
# IN has the columns draw, y and the regressors; rows without y are the points to predict.
# OUT gets one prediction a line, NA where the peer fails.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)

joint <- function(train, variables, extra = "") {
  d <- length(variables)
  k <- min(c(20, 40, 60, 70)[min(d, 4)], floor(0.8 * nrow(unique(train[variables]))))
  as.formula(sprintf("y ~ s(%s, k = %d%s)", toString(variables), k, extra))
}

additive <- function(train, variables, extra = "") {
  k <- pmin(10, sapply(train[variables], function(x) length(unique(x))))
  reformulate(sprintf("s(%s, k = %d%s)", variables, k, extra), "y")
}

# A thin-plate spline in more than four variables needs more terms than there are rows.
joint_or_additive <- function(train, variables, ...) {
  if (length(variables) <= 4) joint(train, variables, ...) else additive(train, variables, ...)
}

peers <- list(
  gam = function(train, v) gam(joint_or_additive(train, v), data = train, method = "REML"),
  expert = function(train, v) {
    gam(joint_or_additive(train, v, ", m = 3"), data = train, method = "REML", family = scat())
  },
  loess = function(train, v) {
    loess(reformulate(v, "y"), train, span = 0.5, family = "symmetric", surface = "direct")
  },
  additive = function(train, v) gam(additive(train, v), data = train, method = "REML"),
  joint = function(train, v) gam(joint(train, v), data = train, method = "REML")
)

peer <- peers[[arguments[1]]]
if (is.null(peer)) peer <- function(train, v) eval(str2lang(arguments[1]))

rows <- read.csv(arguments[2], stringsAsFactors = TRUE)
variables <- setdiff(names(rows), c("draw", "y"))
predictions <- lapply(split(rows, rows$draw), function(draw) {
  test <- draw[is.na(draw$y), ]
  tryCatch(
    suppressWarnings(predict(peer(draw[!is.na(draw$y), ], variables), test)),
    error = function(e) rep(NA, nrow(test))
  )
})
write(format(unlist(predictions), digits = 15), arguments[3], ncolumns = 1)
