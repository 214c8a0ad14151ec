"""An adversarial imputer for tables of numbers."""
