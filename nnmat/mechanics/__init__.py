"""From a law to stress and tangent: at a point, and in a tissue test."""
