"""Scoring, imputing and explaining with a fitted model."""
