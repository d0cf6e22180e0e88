"""Which scikit-learn is installed, for the few places where its releases need different handling."""

import re

import sklearn

SINCE_1_10 = tuple(map(int, re.findall(r"\d+", sklearn.__version__)[:2])) >= (1, 10)
