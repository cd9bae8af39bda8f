"""Generative classifiers: learn what each class looks like, then apply Bayes' rule."""
