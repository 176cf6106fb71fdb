# Random operations against a model, under faults.
