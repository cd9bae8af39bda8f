"""A schema, class densities and Bayes' rule; and the file that holds them."""
