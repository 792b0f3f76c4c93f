# Run by make_designs.py, which writes the data to the folder given first.
library(estimatr)
args <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(args[1], name)
stated <- jsonlite::read_json(path("stated.json"))
answer <- function(effect, se) list(effect = unname(effect), se = unname(se))

# estimatr's call, with only those of the design's columns that the model is told of.
call <- function(f, design, ..., blocks = FALSE) {
  more <- list(
    clusters = if (!is.null(design$cluster)) quote(room),
    weights = if (!is.null(design$weights)) quote(w),
    blocks = if (blocks) quote(block)
  )
  do.call(f, c(list(...), Filter(Negate(is.null), more)))
}

one_design <- function(name) {
  design <- stated[[name]]
  d <- read.csv(path(paste0(name, ".csv")))
  if (name == "whole sites") d$site <- 1
  if (is.null(design$weights)) d$w <- 1
  d$lottery <- interaction(d$site, d$block)
  d <- droplevels(d[ave(d$treated, d$lottery, FUN = function(t) length(unique(t))) == 2, ])
  d$people <- d$w / ave(d$w, d$id, FUN = length)
  paired <- grepl("pair", name)

  # Lotteries count by their people, where estimatr would count rows. So it takes one at a time,
  # or for pairs a site at a time.
  parts <- split(d, if (paired) d$site else d$lottery)
  fits <- lapply(parts, function(p) {
    call(difference_in_means, design, y ~ treated, data = p, blocks = paired)
  })
  share <- sapply(parts, function(p) sum(p$people)) / sum(d$people)
  site <- sapply(parts, function(p) p$site[1])
  effect <- share * sapply(fits, coef)
  variance <- (share * sapply(fits, function(fit) fit$std.error))^2
  of_site <- function(x) as.vector(tapply(x, site, sum))

  # With the lotteries among the covariates, Lin's estimator has a slope on age for each arm.
  # Pairs leave room for one slope only, and an effect at each site.
  if (paired) {
    d$site <- factor(d$site)
    fit <- call(lm_robust, design, y ~ 0 + site:treated + age + lottery, data = d)
    terms <- grep("treated", names(coef(fit)))
    each <- of_site(share)
    adjusted <- answer(sum(each * coef(fit)[terms]), sqrt(c(each %*% vcov(fit)[terms, terms] %*% each)))
  } else {
    covariates <- if (nlevels(d$lottery) > 1) ~ age + lottery else ~age
    fit <- call(lm_lin, design, y ~ treated, covariates = covariates, data = d)
    adjusted <- answer(coef(fit)["treated"], fit$std.error["treated"])
  }
  list(
    average = answer(sum(effect), sqrt(sum(variance))),
    sites = answer(of_site(effect) / of_site(share), sqrt(of_site(variance)) / of_site(share)),
    adjusted = adjusted
  )
}

one_meta <- function(d) {
  fit <- metafor::rma(d$effect, sei = d$std_error, method = "PM", control = list(tol = 1e-10))
  ends <- confint(fit, control = list(tol = 1e-10, tau2.max = 1e4))$random["tau", ]
  fixed <- metafor::rma(d$effect, sei = d$std_error, method = "EE")
  list(
    effect = d$effect, std_error = d$std_error,
    spread = list(
      sd = sqrt(fit$tau2), lower = ends[["ci.lb"]], upper = ends[["ci.ub"]],
      q = fit$QE, p_value = fit$QEp, i2 = fixed$I2 / 100
    ),
    mean = answer(coef(fit), fit$se)
  )
}

meta <- read.csv(path("meta.csv"))
jsonlite::write_json(
  list(
    versions = sapply(c("estimatr", "metafor"), function(p) paste(p, packageVersion(p))),
    designs = sapply(names(stated), one_design, simplify = FALSE),
    meta = lapply(split(meta, meta$case), one_meta)
  ),
  args[2], auto_unbox = TRUE, digits = I(12), pretty = TRUE
)
