"""The config classes. They travel with every checkpoint, so they import only the Hugging Face stack."""
