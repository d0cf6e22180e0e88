"""SVC, SVR, NuSVC and NuSVR."""

from foldwise.families.svm.rule import SupportVectors

RULES = (SupportVectors(),)
