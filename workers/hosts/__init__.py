"""The hosts that the operator lets programs reach, and the proxy that leads to them."""
