"""Images in, a learned encoder out."""
