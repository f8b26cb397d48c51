"""The commands. Each module declares the options of a command and prints its results."""
