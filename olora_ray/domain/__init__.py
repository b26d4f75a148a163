"""The values that every layer passes around, and the ids that name them."""
