"""`hccp ingest`: from a plant's own topics to samples.

A reading takes two steps, each a transaction. Whoever owns its partition of the plant's topic decodes it
(`formats`), names its source and sensor (`tags`), and passes it on in a parcel (`sorter`) through the
readings topic. Whoever owns its source's share of that topic (`share`) waits for the rest of its tick
(`windows`), and writes the sample. `worker` does both for one instance.
"""
