"""One adapter per wire format, between our messages and a provider's SDK."""
