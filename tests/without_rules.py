"""An estimator that always gets ordinary fits, since rules never match a subclass."""

from sklearn import discriminant_analysis


class LinearDiscriminantAnalysis(discriminant_analysis.LinearDiscriminantAnalysis):
    pass
