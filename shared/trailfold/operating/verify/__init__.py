"""Holds each target against the folded chunks, or against an export."""
