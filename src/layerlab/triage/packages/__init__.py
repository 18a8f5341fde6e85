"""Finds the packages of an upgrade that bring a program's bug, the releases that do, and a pin that cures it."""
