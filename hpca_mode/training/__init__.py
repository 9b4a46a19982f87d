"""Training: turn images and a condition's settings into a trained `Encoder`.

Start with `trainer.py`. It runs the loop of `loop.py` once for each stage, and calls the hooks of `callbacks/`.
"""
