"""Reading and writing files, and the stored form of arrays."""
