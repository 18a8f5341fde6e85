"""Cases: their text form, suites, and the validity rules that need no torch."""
