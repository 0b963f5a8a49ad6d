"""Pure functions from facts about the data and the machine to a plan."""
