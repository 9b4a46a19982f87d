"""One trial: learn features without labels, freeze them, train a readout. Nothing here knows of studies."""
