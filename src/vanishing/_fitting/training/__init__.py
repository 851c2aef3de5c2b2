"""What the classifier and the regressor share: columns, layers, descent, pruning and int8."""
