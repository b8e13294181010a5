"""A trained model outside its study: writing it, loading it and classifying images with it."""
