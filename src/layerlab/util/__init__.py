"""Small helpers that know nothing of cases or stacks."""
