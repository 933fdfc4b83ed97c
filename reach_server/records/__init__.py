"""What was dispatched, called and changed."""
