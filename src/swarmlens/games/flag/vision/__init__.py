"""The probe of vision: one crop, and no peers."""
