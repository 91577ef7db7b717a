"""The packages that a version's code asks for, and the wheels that they are locked to."""
