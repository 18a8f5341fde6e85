"""Plan, run what is missing, confirm: the one loop that commands and workflow rules call."""
