"""What the service has found, for the operator: evaluation, experiments and reports."""
