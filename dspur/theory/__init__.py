"""Limit laws, planning, and the conditions under which they hold."""
