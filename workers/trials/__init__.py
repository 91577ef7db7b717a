"""The life of a trial on a worker."""
