"""Doors for hospital formats: CSV, FHIR, CDS Hooks and HL7 v2."""
