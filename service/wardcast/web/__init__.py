"""The web pages for clinicians."""
