"""Text, figures and pages, made of parts that analyses hand over. It knows no analysis."""
