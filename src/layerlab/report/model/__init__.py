"""What every page and format shows, worked out once."""
