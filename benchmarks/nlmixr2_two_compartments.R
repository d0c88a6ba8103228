# Two-compartment fits by nlmixr2's FOCEi. Arguments: the case, the data, and the output file.
suppressMessages(library(nlmixr2est))
arguments <- commandArgs(trailingOnly = TRUE)
rxode2::setRxThreads(1)

infusion <- function() {
  ini({
    log_cl <- log(3); log_v <- log(20); log_q <- log(5); log_v2 <- log(30)
    eta_cl ~ 0.1; eta_v ~ 0.1
    additive_sd <- 0.5; proportional_sd <- 0.2
  })
  model({
    cl <- exp(log_cl + eta_cl); v <- exp(log_v + eta_v); q <- exp(log_q); v2 <- exp(log_v2)
    d/dt(blood) <- -(cl + q) * blood / v + q * tissue / v2
    d/dt(tissue) <- q * blood / v - q * tissue / v2
    level <- blood / v
    level ~ add(additive_sd) + prop(proportional_sd)
  })
}

oral <- function() {
  ini({
    log_cl <- log(3); log_v <- log(20); log_q <- log(5); log_v2 <- log(30); log_ka <- log(1.5)
    eta_cl ~ 0.1; eta_v ~ 0.1
    log_sd <- 0.2
  })
  model({
    cl <- exp(log_cl + eta_cl); v <- exp(log_v + eta_v); q <- exp(log_q); v2 <- exp(log_v2); ka <- exp(log_ka)
    d/dt(gut) <- -ka * gut
    d/dt(blood) <- ka * gut - (cl + q) * blood / v + q * tissue / v2
    d/dt(tissue) <- q * blood / v - q * tissue / v2
    level <- blood / v
    level ~ lnorm(log_sd)
  })
}

vancomycin <- function() {
  ini({
    log_cl <- log(4.5); log_v <- log(58.4)
    eta_cl ~ 0.147; eta_v ~ 0.51
    proportional_sd <- 0.227
  })
  model({
    cl <- exp(log_cl + eta_cl) * (creatinine_clearance / 120)^0.8 * (1 - 0.3 * dialysis)
    v <- exp(log_v + eta_v) * weight / 70 * (1 - 0.5 * dialysis)
    d/dt(blood) <- -(cl + 6.5) * blood / v + 6.5 * tissue / 38.4
    d/dt(tissue) <- 6.5 * blood / v - 6.5 * tissue / 38.4
    level <- blood / v
    level ~ prop(proportional_sd)
  })
}

control <- foceiControl(print = 0, calcTables = FALSE, covMethod = "", sigdig = 4, outerOpt = "bobyqa")
fit <- suppressMessages(nlmixr2(get(arguments[1]), read.csv(arguments[2]), est = "focei", control = control))
typical <- exp(fit$theta[grepl("^log_", names(fit$theta)) & names(fit$theta) != "log_sd"])
names(typical) <- sub("log_", "", names(typical))
write.table(c(typical, ofv = fit$objf), arguments[3], col.names = FALSE, quote = FALSE)
