"""The code that runs inside a sandbox, on Python 3.9 or later. It imports only the standard library,
and a copy of Jinja that comes with the pipelines that need it.

Every trial pays for what it imports, and `typing`, `json` and `re` each cost more than all of this package.
So they are imported only where a trial needs them, and the modules that always load do without.
"""
