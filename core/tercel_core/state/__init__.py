"""What the API and the workers share: tables, job life cycle, registry, files, dispatch."""
