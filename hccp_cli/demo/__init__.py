"""The steps and the display of `hccp demo`."""
