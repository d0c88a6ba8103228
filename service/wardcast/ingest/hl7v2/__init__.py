"""HL7 v2, over HTTP and MLLP."""
