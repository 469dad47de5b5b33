"""The stages of a job: read, resolve, fit, verify, publish, export and analyse."""
