"""Choosing the settings of BayesClassifier by held-out log loss."""
