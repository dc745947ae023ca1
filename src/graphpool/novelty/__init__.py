"""How unlike the training texts a text is, by its distance from prototypes of them."""
