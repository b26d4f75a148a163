"""Search spaces: which settings a search varies, and over what ranges."""
