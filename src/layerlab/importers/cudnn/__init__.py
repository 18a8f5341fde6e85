"""Reads cuDNN API logs."""
