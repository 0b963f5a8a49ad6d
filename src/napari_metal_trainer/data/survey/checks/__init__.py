"""What is wrong with the data, in the user's words."""
