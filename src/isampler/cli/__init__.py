"""The command line, which is the only code that prints."""

BAD_INPUT_STATUS, UNPROVEN_STATUS, INTERRUPTED_STATUS = 2, 3, 130
