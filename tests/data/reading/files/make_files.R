# Writes the R files of this folder: Rscript make_files.R
people <- data.frame(
  site = factor(c("Río", NA, "Butte")),
  rating = ordered(c("good", "poor", NA), c("poor", "fair", "good")),
  visits = c(1L, NA, 3L),
  pay = c(1200.5, NA, 0),
  veteran = c(TRUE, FALSE, NA),
  id = c("007", NA, "012"),
  entry = as.Date(c("2014-08-16", NA, "1969-12-31")),
  seen = as.POSIXct(c("2014-08-16 10:30:00", NA, "2014-08-17 00:00:00"), tz = "UTC")
)
# As the packages haven and tibble mark them.
people$arm <- structure(
  c(0, 1, 9),
  labels = c(Treatment = 0, Control = 1), na_values = 9,
  class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double")
)
class(people) <- c("tbl_df", "tbl", "data.frame")
saveRDS(people, "people.rds")
offices <- data.frame(office = 1:2)
seed <- 1
save(people, offices, seed, file = "study.RData")
