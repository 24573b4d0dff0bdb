"""From files, folders and the Hugging Face hub to examples."""
