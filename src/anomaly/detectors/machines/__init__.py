"""Machines that go on and off by no clock, as a fridge, a pump or a boiler does."""
