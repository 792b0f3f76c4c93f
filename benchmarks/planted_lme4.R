# Site effects by lme4, with a random baseline and treatment: Rscript planted_lme4.R IN OUT FORMULA
args <- commandArgs(trailingOnly = TRUE)
runs <- read.csv(args[1])
effects <- lapply(split(runs, runs$run), function(trial) {
  if (!"w" %in% names(trial)) trial$w <- 1
  fit <- suppressMessages(suppressWarnings(
    lme4::lmer(as.formula(args[3]), trial, weights = w, control = lme4::lmerControl(calc.derivs = FALSE))
  ))
  sites <- coef(fit)$site
  data.frame(run = trial$run[1], site = as.integer(rownames(sites)), effect = sites$t)
})
write.csv(do.call(rbind, effects), args[2], row.names = FALSE)
