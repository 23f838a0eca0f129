"""Run folders become statistics, tables, figures and a page, with no TensorFlow."""
