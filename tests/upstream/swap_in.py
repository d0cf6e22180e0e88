"""A pytest plugin that puts foldwise's searches and functions in place before scikit-learn's tests import them."""

import foldwise

foldwise.patch()
