"""Estimators that follow scikit-learn's conventions: thin shells over the index, the vote and the table model."""
