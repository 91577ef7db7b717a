"""The processes that run trials: Celery workers and their scheduler."""
