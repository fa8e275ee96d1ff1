"""The methods of `times`, one a module. Each says what was expected, and on what scale."""
