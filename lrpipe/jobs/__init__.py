"""Each command's work, which the command line and Python share."""
