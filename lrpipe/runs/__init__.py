"""What a run leaves on disk, and the rules for promoting its model."""
