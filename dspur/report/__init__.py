"""Results for people: text, plots and an HTML page."""
