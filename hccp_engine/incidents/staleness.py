"""Telling, without labels, that a source has moved away from the model.

It is a test martingale with restarts (an e-detector: Shin, Ramdas and Rinaldo, 2023). Consecutive samples are
not independent, so it bets once a block, on the share of the block that was like no known class.
"""

from typing import Any

import numpy as np

from hccp_engine._native.jit import kernel
from hccp_engine.parameters import Parameters

# The limit of novelty leaves 5% of held-out samples unfamiliar. The bet is fair even if it is this share.
_FAIR_SHARE = 0.15
_STAKE = 3.0

STALE = 1_000.0
"""The capital at which a source is stale. A familiar one gets there once in this many blocks at most."""


@kernel
def bet(p: Parameters, w: Any, is_unfamiliar: bool) -> None:
    """Move a watch over one tick."""
    w.block_ticks += 1
    w.block_unfamiliar += is_unfamiliar
    if w.block_ticks >= p.stale_block:
        gain = 1 + _STAKE * (w.block_unfamiliar / w.block_ticks - _FAIR_SHARE)
        w.capital = min(max(w.capital, 1.0) * gain, STALE**2)
        w.block_ticks = w.block_unfamiliar = 0


def staleness(capitals: Any) -> Any:
    """From 0, with 1 or more meaning stale."""
    return np.log(np.maximum(capitals, 1)) / np.log(STALE)
