"""Files to rows, rows to splits, and answers to files."""
