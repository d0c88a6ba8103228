"""What a statement from a hospital system changes in a record. FHIR, HL7 v2 and CDS Hooks share these rules."""
