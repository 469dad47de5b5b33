"""What the tasks share that find objects: their classes, matching, scores and pictures."""
