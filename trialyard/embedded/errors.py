"""What the embedded stack raises.

StackError    a program could not be fetched, started or joined; says why, with the end of its log
"""


class StackError(Exception):
    pass
