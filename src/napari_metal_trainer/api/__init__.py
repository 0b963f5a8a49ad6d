"""What the dock, the command line and notebooks all call."""
