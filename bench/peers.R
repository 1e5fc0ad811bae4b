# The R peers, run by implementations.py. Each takes one draw and returns the call that is timed.

peers <- list(
  locpoly = function(X, y, bandwidth) {
    x <- X[, 1]
    function() {
      grid <- KernSmooth::locpoly(x, y, degree = 1, bandwidth = bandwidth / sqrt(2))
      approx(grid$x, grid$y, x, rule = 2)$y
    }
  },
  lowess = function(X, y, span) {
    x <- X[, 1]
    # It returns the rows sorted. Putting them back is not charged to it.
    structure(function() lowess(x, y, f = span, iter = 4)$y, rows = rank(x, ties.method = "first"))
  },
  bam = function(X, y, unused, family = gaussian) {
    table <- data.frame(y = y, x1 = X[, 1], x2 = X[, 2])
    function() fitted(mgcv::bam(y ~ te(x1, x2), family(), table, discrete = TRUE))
  },
  bam_scat = function(X, y, unused) peers$bam(X, y, unused, mgcv::scat),
  bam_additive = function(X, y, unused) {
    table <- data.frame(X, y = y)
    formula <- reformulate(sprintf('s(X%d, k = 20, bs = "cr")', seq_len(ncol(X))), "y")
    function() fitted(mgcv::bam(formula, data = table, discrete = TRUE))
  },
  rlm = function(X, y, unused) {
    terms <- cbind(1, X)
    function() MASS::rlm(terms, y)$fitted.values
  },
  rlm_then_loess = function(X, y, span) {
    terms <- cbind(1, X, X[, 1] * X[, 2], X^2)
    function() {
      model <- MASS::rlm(terms, y)$fitted.values
      residuals <- y - model
      smooth <- loess(residuals ~ X, span = span, degree = 1, family = "symmetric",
                      normalize = FALSE, statistics = "none")
      model + smooth$fitted
    }
  }
)

read_resident_mb <- function(field) {
  as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) / 1024
}

arguments <- commandArgs(trailingOnly = TRUE)
peer <- peers[[arguments[1]]]
data_path <- arguments[2]
settings <- as.list(setNames(as.numeric(arguments[-(1:2)]),
                             c("setting", "min_total_seconds", "warm_up_rows", "draws", "n", "d")))
options(warn = -1)

shape <- c(settings$n, settings$d + 1, settings$draws)
data <- array(readBin(data_path, "double", prod(shape)), shape)
prepare <- function(draw, rows = seq_len(settings$n)) {
  peer(matrix(data[rows, -1, draw], length(rows)), data[rows, 1, draw], settings$setting)
}
for (warm_up in 1:2) prepare(1, seq_len(min(settings$n, settings$warm_up_rows)))()
fits <- lapply(seq_len(settings$draws), prepare)
for (fit in fits) invisible(as.list(environment(fit)))  # evaluates the lazy arguments

invisible(gc())
cat("5", file = "/proc/self/clear_refs")
before <- read_resident_mb("VmRSS")
times <- c()
while (sum(times) < settings$min_total_seconds * if (length(times) < 2) 4 else 1) {
  start <- Sys.time()
  fitted <- lapply(fits, function(fit) fit())
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  if (length(times) == 1) peak <- read_resident_mb("VmHWM")
}

in_input_order <- function(fit, values) {
  if (is.null(attr(fit, "rows"))) values else values[attr(fit, "rows")]
}
fitted <- unlist(Map(in_input_order, fits, fitted), use.names = FALSE)
writeBin(c(min(times), peak - before, peak, fitted), data_path)
