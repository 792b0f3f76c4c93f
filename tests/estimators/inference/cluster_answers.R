# Writes cluster_answers.json: estimatr's CR2 standard errors on the NSW experiment.
# From the repository's root:  Rscript tests/estimators/inference/cluster_answers.R
suppressMessages({ library(estimatr); library(jsonlite) })

d <- subset(read.csv("data/datasets/files/lalonde.csv.gz"), sample == "nsw")
# Made-up clusters of unequal size, with age as their covariate. The first kind hold both arms.
clusters <- list(mixed = d$age, one_arm = 2 * d$age + d$treat)
answers <- lapply(clusters, function(cluster) {
  errors <- function(formula) as.list(lm_robust(formula, d, clusters = cluster)$std.error)
  list(difference = errors(re78 ~ treat), regression = errors(re78 ~ treat + age + educ + re75))
})
write_json(answers, "tests/estimators/inference/cluster_answers.json",
           digits = 12, auto_unbox = TRUE, pretty = TRUE)
