"""Finding code in a reply, and comparing a short answer with a gold. Every digest covers this layer."""
