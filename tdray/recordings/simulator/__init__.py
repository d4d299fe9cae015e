"""Synthetic rats on a cheeseboard."""
