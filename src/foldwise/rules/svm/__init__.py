"""SVC, SVR, NuSVC and NuSVR."""

from foldwise.rules.svm.rule import SupportVectors

RULES = (SupportVectors(),)
