"""The path of a label: from the labels topic to the samples that it covers."""
