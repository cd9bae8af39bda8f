"""Explaining and evaluating models."""
