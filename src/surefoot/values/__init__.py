"""The values that plans work on."""
