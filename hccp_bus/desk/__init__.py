"""The control room's side of the bus: what people do about incidents, and the state that results."""
