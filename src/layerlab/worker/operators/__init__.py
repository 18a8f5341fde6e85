"""Runs and checks any operator of torch, from its schema."""
