"""Real things to test against on a machine that can pull no image: images, a registry and a cluster.

`.ci/beds` installs the system packages that they need. `fixtures.py` offers them to tests.
"""
