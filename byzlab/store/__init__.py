"""Runs on disk: their folders, what names them, and their earlier formats."""
