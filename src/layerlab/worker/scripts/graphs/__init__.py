"""Shrinks a compiled graph that is wrong or crashes, inside the program that compiles it."""
