"""Results and findings as JSON, CSV, Markdown, JUnit and DataFrames."""
