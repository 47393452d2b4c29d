"""The versioned form of saved state, and the places that hold it."""
