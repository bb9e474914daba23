"""The command line: flags and verbs."""
