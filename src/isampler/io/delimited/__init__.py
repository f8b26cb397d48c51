"""Delimited text, read by the fixed rules of docs/formats.md.

Where the rules do not determine one reading, a reader raises InputError and names the parameter that does.
Do not add a rule to avoid such an error: each one that was tried misread some other file.
"""
