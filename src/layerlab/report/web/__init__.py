"""What each page of the site shows. Python decides and formats; the templates only lay out."""
