"""Forest proximity: leaves, and the nearest labelled samples of each class."""
