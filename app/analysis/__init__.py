"""What the service has found, for the operator: items, experiments, traffic and timelines."""
