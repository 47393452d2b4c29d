"""Getting incidents to people and to other programs."""
