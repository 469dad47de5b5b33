"""Jobs in the database: their life cycle, claims, events and workers."""
