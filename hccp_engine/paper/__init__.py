"""The paper's method, for independent samples."""
