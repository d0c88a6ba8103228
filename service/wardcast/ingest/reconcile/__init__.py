"""Reconciles inbound data with the stored record. FHIR, HL7 v2 and CDS Hooks share these rules."""
