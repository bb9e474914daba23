"""What can be learnt about a model: metrics, the report, explanations, comparison and drift."""
