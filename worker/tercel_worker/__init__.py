"""The Celery worker, the process that runs each job, and the trackers."""
