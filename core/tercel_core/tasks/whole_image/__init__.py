"""What the tasks share that answer for a whole image, from its pooled features."""
