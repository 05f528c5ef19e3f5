"""The attributes that Keras reads."""
