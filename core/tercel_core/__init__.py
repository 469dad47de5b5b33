"""Data, tasks, the training loop, inference and the state that the service shares."""
