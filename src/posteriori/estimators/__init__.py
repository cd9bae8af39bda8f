"""The scikit-learn face of the models. It holds no mathematics."""
