"""A law of your own: Demiray's exponential, a term in I2, and circumferential fibres. Energies are in kPa."""

import nnmat


def energy(ops, I, w):
    taut = ops.select(I.cc - 1, I.cc - 1, 0.0)
    return w.c01 * (I.I2 - 3) + w.a / (2 * w.b) * (ops.exp(w.b * (I.I1 - 3)) - 1) + w.k * taut**2


law = nnmat.Law("demiray-fibre", energy, {"c01": "stress", "a": "stress", "b": "positive", "k": "stress"})
