"""Finding, checking and running the pretrained networks."""
