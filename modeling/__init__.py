"""The models. They travel with every checkpoint, so they import only torch and the Hugging Face stack."""
