"""The public functions: they check the options, call a method and build the result."""
