"""Saves and shares what a run made: its folder, its card and record, its reports, and its upload to the Hub."""
