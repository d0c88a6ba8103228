"""Inbound hospital formats: CSV, FHIR and HL7 v2."""
