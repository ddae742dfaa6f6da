"""What attacks are built from and run by."""
