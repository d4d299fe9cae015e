"""Readers, rate maps, behaviour chains and the simulator."""
