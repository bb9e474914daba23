"""Chapter three."""
