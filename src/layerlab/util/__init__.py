"""Small helpers that do not depend on cases or stacks."""
