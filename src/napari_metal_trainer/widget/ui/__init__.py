"""Controls, background tasks and style, which every tab is made of."""
