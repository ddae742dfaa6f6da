"""Backdoors built from a trigger, a way of training and a way of sending."""
