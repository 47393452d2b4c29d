"""The compiled part of the engine. `loop.py` is the way in, and `layout.py` names all of its state."""
