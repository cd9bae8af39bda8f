"""Marks that let one test give one of our warnings. Any other warning of ours fails the test.

They are for a test whose data provoke a warning in passing. Where the warning is the point, use
`pytest.warns`. Do not mark a whole file, which would hide the warning from its other tests.
"""

import pytest


def _allowing(words):
    return pytest.mark.filterwarnings(f"ignore:.*{words}:UserWarning")


too_few_rows = _allowing("too few (distinct )?rows")
constant_column = _allowing("Constant column")
unseen_category = _allowing("never seen in training")
column_left_out = _allowing("is left out")
copy_of_the_label = _allowing("as in a copy of the label")
column_that_a_class_lacks = _allowing("always empty in class")
code_for_a_gap = _allowing("far from the others. If that means a gap")
pooled_models = _allowing("models were pooled")
uneven_folds = _allowing("These folds differ in their class shares")
