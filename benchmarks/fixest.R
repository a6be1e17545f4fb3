# Two fixed effects and clustered errors by fixest, with a fifth of the rows held out. It validates and logs nothing.
rows <- as.data.frame(arrow::read_parquet(commandArgs(trailingOnly = TRUE)[1]))
held <- seq_len(nrow(rows)) %% 5 == 0
model <- fixest::feols(y ~ x0 + x1 + x2 + x3 + x4 | worker + firm, rows[!held, ], cluster = ~worker, nthreads = 2)
errors <- rows$y[held] - predict(model, rows[held, ])
r2 <- 1 - mean(errors^2, na.rm = TRUE) / var(rows$y[held])
cat(sprintf('{"test_r2": %f, "x0": %.10g, "std_error": %.10g}\n', r2, coef(model)[["x0"]], fixest::se(model)[["x0"]]))
