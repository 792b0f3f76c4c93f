# Writes peer_answers.json: what MatchIt and Matching give on the three LaLonde samples.
# From the repository's root:  Rscript tests/estimators/methods/peer_answers.R
suppressMessages({ library(MatchIt); library(Matching); library(jsonlite) })

everyone <- read.csv("data/datasets/files/lalonde.csv.gz")
covariates <- c("age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75")
formula <- reformulate(covariates, "treat")

answers_for <- function(d) {
  X <- as.matrix(d[covariates])
  treated <- d$treat == 1
  score <- glm(formula, binomial, d, control = list(epsilon = 1e-14, maxit = 100))$fitted.values

  # Programs differ in which of two identical people they pair, so for MatchIt each person's
  # earnings are the mean over those with the same covariates and treatment.
  y <- ave(d$re78, do.call(paste, d[c("treat", covariates)]))
  # Mahalanobis distances also tie between a year older and a year younger, so ages are nudged.
  nudged <- transform(d, age = age + sin(seq_along(age)) / 100)
  matchit_answer <- function(..., data = d) {
    m <- suppressWarnings(matchit(formula, data, ...))
    w <- m$weights
    answer <- list(
      effect = weighted.mean(y[treated], w[treated]) - weighted.mean(y[!treated], w[!treated]),
      treated = sum(w[treated] > 0)
    )
    if (!is.null(m$match.matrix) && !is.null(m$distance) && m$estimand == "ATT") {
      gaps <- score[treated] - score[match(m$match.matrix, rownames(d))]
      answer$total_distance <- sum(abs(gaps), na.rm = TRUE)
    }
    answer
  }
  match_answer <- function(...) {
    m <- Match(d$re78, d$treat, distance.tolerance = 0, Var.calc = 2, ...)
    list(effect = c(m$est), std_error = m$se)
  }
  # Matching scales each column by its SD before it applies the weight matrix.
  pooled <- (cov(X[treated, ]) * (sum(treated) - 1) + cov(X[!treated, ]) * (sum(!treated) - 1)) / (nrow(X) - 2)
  metric <- solve(pooled / tcrossprod(apply(X, 2, sd)))
  # It also ties distances within a fixed amount, whatever the tolerance. Magnifying them undoes that.
  magnify <- matrix(1e12)
  balance <- summary(matchit(formula, d, distance = score))
  regression <- lm(reformulate(c("treat", covariates), "re78"), d)
  lever <- solve(crossprod(model.matrix(regression)), t(model.matrix(regression)))["treat", ]

  # The other estimands make sense only where the groups overlap, as they do in the experiment.
  estimands <- if (nrow(d) < 1000) list(
    score_atu = match_answer(X = score, Weight = 3, Weight.matrix = magnify, estimand = "ATC"),
    score_ate = match_answer(X = score, Weight = 3, Weight.matrix = magnify, estimand = "ATE"),
    mahalanobis_atu = match_answer(X = X, M = 2, Weight = 3, Weight.matrix = metric, estimand = "ATC"),
    mahalanobis_ate = match_answer(X = X, M = 2, Weight = 3, Weight.matrix = metric, estimand = "ATE"),
    adjusted_ate = match_answer(X = X, Weight = 3, Weight.matrix = metric, BiasAdjust = TRUE, estimand = "ATE"),
    pairs_atu = matchit_answer(distance = score, m.order = "closest", estimand = "ATC"),
    strata_atu = matchit_answer(distance = score, method = "subclass", subclass = 5, estimand = "ATC"),
    strata_ate = matchit_answer(distance = score, method = "subclass", subclass = 5, estimand = "ATE")
  )

  list(
    estimands = estimands,
    scores = unname(score[1:5]),
    regression = list(
      effect = coef(regression)[["treat"]],
      std_error = sqrt(sum(lever^2 * resid(regression)^2 / (1 - hatvalues(regression))))
    ),
    largest = matchit_answer(distance = score, m.order = "largest"),
    smallest = matchit_answer(distance = score, m.order = "smallest"),
    data = matchit_answer(distance = score, m.order = "data"),
    closest = matchit_answer(distance = score, m.order = "closest"),
    caliper = matchit_answer(distance = score, caliper = 0.05, std.caliper = FALSE),
    exact = matchit_answer(distance = score, exact = ~ marr + nodegree),
    two_each = matchit_answer(distance = score, ratio = 2),
    optimal = matchit_answer(distance = score, method = "optimal", tol = 1e-9),
    strata = matchit_answer(distance = score, method = "subclass", subclass = 5),
    mahalanobis_data = matchit_answer(distance = "mahalanobis", data = nudged),
    mahalanobis_closest = matchit_answer(distance = "mahalanobis", m.order = "closest", data = nudged),
    score_1 = match_answer(X = score, M = 1, Weight = 3, Weight.matrix = magnify),
    score_5 = match_answer(X = score, M = 5, Weight = 3, Weight.matrix = magnify),
    mahalanobis_1 = match_answer(X = X, M = 1, Weight = 3, Weight.matrix = metric),
    mahalanobis_4 = match_answer(X = X, M = 4, Weight = 3, Weight.matrix = metric),
    mahalanobis_adjusted = match_answer(X = X, M = 1, Weight = 3, Weight.matrix = metric, BiasAdjust = TRUE),
    balance = list(
      smd_before = unname(balance$sum.all[covariates, "Std. Mean Diff."]),
      smd_after = unname(balance$sum.matched[covariates, "Std. Mean Diff."]),
      variance_ratio_before = unname(balance$sum.all[covariates, "Var. Ratio"]),
      variance_ratio_after = unname(balance$sum.matched[covariates, "Var. Ratio"])
    )
  )
}

answers <- list(versions = lapply(
  c(MatchIt = "MatchIt", Matching = "Matching", optmatch = "optmatch"),
  function(name) as.character(packageVersion(name))
))
for (name in c("nsw", "cps", "psid")) {
  d <- everyone[everyone$treat == 1 | everyone$sample == name, ]
  rownames(d) <- NULL
  answers[[name]] <- answers_for(d)
}
write_json(answers, "tests/estimators/methods/peer_answers.json", auto_unbox = TRUE, digits = 12, pretty = TRUE, null = "null", na = "null")
