"""The rules and the records, a folder per subject."""
