"""Hydra's config groups, packaged so that an installed copy finds them from any folder."""
