"""What a team is told, and the outbox through which it hears."""
