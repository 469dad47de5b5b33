"""What is kept of each scored sample, and what is learnt from all of them. No torch."""
