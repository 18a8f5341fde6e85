"""What every observer of a program shares: the journal, and the reading of a call and its tensors."""
