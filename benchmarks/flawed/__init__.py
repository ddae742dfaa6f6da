"""Rules with planted flaws, to test the audit on."""
