"""Keeps a program from changing the user's files. It uses only the standard library.

A tracer stops the program at each system call that names a file, and points every change at a private copy. That covers
any language and any child process. It needs no privileges and no namespaces, which containers and clusters deny.
"""
