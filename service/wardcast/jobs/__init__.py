"""Background jobs: rounds and webhook deliveries."""
