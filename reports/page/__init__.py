"""A report as sections, and as one HTML file, LaTeX or Markdown."""
