"""From the caller's tables and settings to checked arrays."""
