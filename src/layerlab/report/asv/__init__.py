"""Shows the store in asv: each series is a branch, and each stack a commit."""
