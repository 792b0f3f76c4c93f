# Times one MatchIt call for matching_speed.py:  Rscript matching_peers.R FILE DISTANCE REPEATS
suppressMessages(library(MatchIt))
args <- commandArgs(trailingOnly = TRUE)
d <- read.csv(args[1])
formula <- reformulate(setdiff(names(d), c("y", "treated")), "treated")
seconds <- Inf
for (i in seq_len(as.integer(args[3]))) {
  seconds <- min(seconds, system.time(m <- matchit(formula, d, distance = args[2]))[["elapsed"]])
}
matched <- m$weights > 0
cat(seconds, format(mean(d$y[matched & d$treated == 1]) - mean(d$y[matched & d$treated == 0]), digits = 12), "\n")
