"""Regressions: the softmax classifier, and the effect of a predictor with many levels."""
