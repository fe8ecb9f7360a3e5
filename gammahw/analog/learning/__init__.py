"""An adaptive gamma filter as one circuit, whose multipliers and integrators learn by LMS."""
