"""From labelled rows to a `Classifier`. `fit` is the entry, and docs/classifier.md the account."""
