"""Acute kidney injury and dialysis, which every monitor asks about through `ClinicalState`."""
