"""The queue of units of work, with their leases."""
