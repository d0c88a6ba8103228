"""Use cases. This layer owns the transactions and the clock."""
