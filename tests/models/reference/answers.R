# Run by make_answers.py, which writes the data to the folder given first.
args <- commandArgs(trailingOnly = TRUE)
data <- function(name) read.csv(file.path(args[1], paste0(name, ".csv")))

tobit <- function(formula, data, left = 0) {
  fit <- do.call(AER::tobit, list(formula, left = left, data = data))
  terms <- names(coef(fit))
  list(beta = as.list(coef(fit)), se = as.list(sqrt(diag(vcov(fit)))[terms]), sigma = fit$scale)
}

panel <- transform(data("panel"), a = (age - 35) / 8, y = y / 1000)
mixed <- lme4::lmer(y ~ treated * a + (treated + a | site) + (1 | id), panel)
own <- coef(mixed)$site
sds <- as.data.frame(lme4::VarCorr(mixed))

jsonlite::write_json(
  list(
    versions = sapply(c("AER", "lme4"), function(p) paste(p, packageVersion(p))),
    rand = tobit(outpdol ~ free * (xage + female + disea), data("rand")),
    rand_above_20 = tobit(
      outpdol ~ free * (xage + female + disea),
      transform(data("rand"), outpdol = pmax(outpdol, 20)), left = 20
    ),
    nsw = tobit(re78 ~ treat * (age + educ), data("nsw")),
    panel = list(
      site_effect = 1000 * as.vector(own$treated + own$`treated:a` * tapply(panel$a, panel$site, mean)),
      sigma = 1000 * sigma(mixed),
      person_sd = 1000 * sds$sdcor[sds$grp == "id"]
    )
  ),
  args[2], auto_unbox = TRUE, digits = 8, pretty = TRUE
)
