# lme4's nearest model to the linear one, for tobit_peers.py. Arguments: a folder with rows.csv.
suppressMessages(library(lme4))
setwd(commandArgs(trailingOnly = TRUE)[1])
rows <- read.csv("rows.csv")
x <- grep("^x", names(rows), value = TRUE)
terms <- paste(x, collapse = "+")
formula <- as.formula(paste("y ~ 0 +", terms, "+ (0 +", terms, "| site)"))
seconds <- system.time(fit <- lmer(formula, rows))[["elapsed"]]
write.csv(cbind(coef(fit)$site[x], seconds), "beta.csv", row.names = FALSE)
