"""The live method, for samples in time order."""
