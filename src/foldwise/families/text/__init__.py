"""CountVectorizer and TfidfVectorizer: each document is tokenised once, for all folds and settings.

`tokens` turns documents into numbers, `terms` joins those into n-grams and counts them, `corpus` keeps
both from fold to fold, and `rule` learns each vocabulary from a fold's training rows alone.
"""

from foldwise.families.text.rule import VectorizerRule

RULES = (VectorizerRule(),)
