"""From texts to tokens to the encoder's vectors."""
