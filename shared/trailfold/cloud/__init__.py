"""The events and the failure contract of each function platform."""
