"""What sandboxes the workers offer, which images those may run, and whose sandboxes are abandoned."""
