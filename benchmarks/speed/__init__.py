"""Time and memory, beside baselines and as the data grows."""
