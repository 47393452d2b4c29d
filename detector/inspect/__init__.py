"""`detector inspect`: what a sample of records holds, and a config to start from."""
