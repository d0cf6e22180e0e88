"""CountVectorizer and TfidfVectorizer: each document is tokenised once, for all folds and settings."""

from foldwise.families.text.rule import VectorizerRule

RULES = (VectorizerRule(),)
