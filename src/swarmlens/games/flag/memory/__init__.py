"""The probe of memory: one crop against what peers have said."""
