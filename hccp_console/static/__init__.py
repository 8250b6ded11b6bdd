"""The style sheet and the scripts, which need no build."""
