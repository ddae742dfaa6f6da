"""From Hydra's config to checked settings and built parts."""
