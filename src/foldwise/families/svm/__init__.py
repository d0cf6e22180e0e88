"""SVC, SVR, NuSVC and NuSVR."""

from foldwise.families.svm.rule import SVMRule

RULES = (SVMRule(),)
