# Eight smooths by mgcv's fastest method, with a fifth of the rows held out. It validates and logs nothing.
path <- commandArgs(trailingOnly = TRUE)[1]
rows <- as.data.frame(matrix(readBin(path, "double", file.size(path) / 8), ncol = 9))
names(rows) <- c(paste0("x", 0:7), "y")
held <- seq_len(nrow(rows)) %% 5 == 0
formula <- reformulate(sprintf("s(x%d, bs = 'cr')", 0:7), "y")
model <- mgcv::bam(formula, data = rows[!held, ], discrete = TRUE, nthreads = 2)
errors <- rows$y[held] - predict(model, rows[held, ])
cat(sprintf('{"test_r2": %f}\n', 1 - mean(errors^2) / var(rows$y[held])))
