"""Supervises workers: isolation, time limits, leases of GPUs and cores, and the state of the card."""
