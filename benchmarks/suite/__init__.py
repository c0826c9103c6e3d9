"""IoU on eight real surfaces, by number of labelled photographs, draw and method."""
