"""Tables, paragraphs, pages and plots, from computed results."""
