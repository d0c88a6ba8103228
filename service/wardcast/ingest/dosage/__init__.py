"""One typed dosage, which FHIR, HL7 v2 and free text all fill, and the orders that it makes."""
