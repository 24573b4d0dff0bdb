"""Whether a short answer says the same as a gold. The digest of every environment covers this layer."""
