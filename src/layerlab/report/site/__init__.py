"""The static site. Python decides and formats; the templates only lay out."""
