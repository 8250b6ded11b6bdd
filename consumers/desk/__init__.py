"""The desk: keeps the current state of incidents, carries out actions and draws spot checks."""
