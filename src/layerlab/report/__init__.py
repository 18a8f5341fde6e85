"""Views of the store: the site, the asv export, and the formats of a comparison."""
