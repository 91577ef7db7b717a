"""Judging each night of a schedule against those before it."""
