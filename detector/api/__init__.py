"""The Python interface. Its public names are those that `detector` itself exports."""
