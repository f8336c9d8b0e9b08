"""The strain energies, each written once, in kPa.

An energy is a sum over units. `w` holds one unit's weights, with the constants derived from them.
`I` holds the invariants of the isochoric right Cauchy-Green tensor in the wall's axes: `I1`, `I2`,
and its components `cc`, `zz`, `cz`, `cr` and `zr`, where c is circumferential, z axial and r radial.
"""

from nnmat.laws.ops import Ops, Value

SERIES, SQUARINGS = 32, 4  # with so many, Ogden's sum is exact to 1e-7 for stretches from 0.5 to 2
LATEST_KNEE = 8.0  # a fibre has stiffened ten million times by then; a later knee would only cost digits


def direction(ops: Ops, w: Value) -> dict[str, Value]:
    """Components of the fibre's structure tensor, for an angle in degrees from the circumference."""
    if not hasattr(w, "angle"):
        return {}
    cos = ops.cos(w.angle * 0.017453292519943295)
    sin = ops.sin(w.angle * 0.017453292519943295)
    return {"cc": cos * cos, "zz": sin * sin, "cz": 2 * cos * sin}


def fibres(ops: Ops, energy: Value, I: Value, w: Value, dispersion: Value) -> Value:
    """energy(x4) + energy(x6), with x = d (I1 - 3) / 3 + (1 - d) (I4 - 1) for the two families."""
    aligned = 1 - dispersion
    mean = (I.I1 - 3) * (dispersion / 3) + (I.cc - 1) * (aligned * w.cc) + (I.zz - 1) * (aligned * w.zz)
    return ops.pair(energy, mean, I.cz * (aligned * w.cz), w)


def tension(ops: Ops, x: Value) -> Value:
    """max(x, 0). Fibres count as taut at rest, whatever the rounding, so the first tangent is stiff."""
    return ops.select(x + 1e-14, x, 0.0)


def softplus(ops: Ops, z: Value) -> Value:
    """ln(1 + exp(z)), with no overflow and the right slope everywhere."""
    return ops.select(z - 36, z, ops.log(1 + ops.exp(ops.select(z - 36, 36.0, z))))


def stiffening(ops: Ops, x: Value, w: Value) -> Value:
    """A convex, rising function of fibre strain. Up to the onset it is HGO's exponential, and then it grows as x^4."""
    return softplus(ops, tension(ops, x) ** 2 * w.rate - w.knee) ** 2 - w.rest


def nnmat_constants(ops: Ops, w: Value) -> dict[str, Value]:
    """What an NNMat unit needs besides its weights. The gain makes `stiffness` HGO's k1."""
    rate = w.sharpness * w.sharpness / 2
    knee = ops.select(rate * w.onset * w.onset - LATEST_KNEE, LATEST_KNEE, rate * w.onset * w.onset)
    start = softplus(ops, -knee)
    gain = w.stiffness * (1 + ops.exp(knee)) / (4 * rate * start)
    return {**direction(ops, w), "rate": rate, "knee": knee, "rest": start * start, "gain": gain}


def nnmat(ops: Ops, I: Value, w: Value) -> Value:
    """One unit of NNMat: a share of the matrix and a pair of stiffening fibre families."""
    return w.matrix * (I.I1 - 3) + w.gain * fibres(ops, stiffening, I, w, w.dispersion)


def recruitment(ops: Ops, x: Value, w: Value) -> Value:
    """A convex, rising function of fibre strain: flat at rest, then exponential, and quadratic in the end."""
    return (softplus(ops, (tension(ops, x) - w.onset) * w.sharpness) - w.rest) ** 2


def nnmat_1_constants(ops: Ops, w: Value) -> dict[str, Value]:
    """What a unit of format 1 needs besides its weights."""
    gain = w.stiffness / (4 * w.sharpness * w.sharpness)
    return {**direction(ops, w), "gain": gain, "rest": softplus(ops, -w.onset * w.sharpness)}


def nnmat_1(ops: Ops, I: Value, w: Value) -> Value:
    """One unit of NNMat in format 1: a share of the matrix and a pair of gradually recruited fibre families."""
    return w.matrix * (I.I1 - 3) + w.gain * fibres(ops, recruitment, I, w, w.dispersion)


def exponential(ops: Ops, x: Value, k1: Value, k2: Value) -> Value:
    """k1 / (2 k2) (exp(k2 x^2) - 1), in tension only."""
    return (ops.exp(tension(ops, x) ** 2 * k2) - 1) * (k1 / (2 * k2))


def diagonal(ops: Ops, x: Value, w: Value) -> Value:
    """The exponential energy of a family at the fibre angle."""
    return exponential(ops, x, w.k1, w.k2)


def hgo(ops: Ops, I: Value, w: Value) -> Value:
    """Holzapfel, Gasser and Ogden 2000."""
    return w.c10 * (I.I1 - 3) + fibres(ops, diagonal, I, w, 0.0)


def goh(ops: Ops, I: Value, w: Value) -> Value:
    """Gasser, Ogden and Holzapfel 2006: HGO with fibres dispersed by kappa, from 0 to 1/3."""
    return w.c10 * (I.I1 - 3) + fibres(ops, diagonal, I, w, 3 * w.kappa)


def four_fiber(ops: Ops, I: Value, w: Value) -> Value:
    """HGO with a circumferential and an axial family besides."""
    circumferential = exponential(ops, I.cc - 1, w.k1_circ, w.k2_circ)
    return hgo(ops, I, w) + circumferential + exponential(ops, I.zz - 1, w.k1_axial, w.k2_axial)


def neo_hooke(ops: Ops, I: Value, w: Value) -> Value:
    """The shear modulus is 2 c10."""
    return w.c10 * (I.I1 - 3)


def mooney_rivlin(ops: Ops, I: Value, w: Value) -> Value:
    """The shear modulus is 2 (c10 + c01)."""
    return w.c10 * (I.I1 - 3) + w.c01 * (I.I2 - 3)


def yeoh(ops: Ops, I: Value, w: Value) -> Value:
    """A cubic in I1."""
    return w.c10 * (I.I1 - 3) + w.c20 * (I.I1 - 3) ** 2 + w.c30 * (I.I1 - 3) ** 3


def quartic(ops: Ops, I: Value, w: Value) -> Value:
    """c times the sum of (stretch^4 - 1), which Gasser and others 2008 used for thrombus. The shear modulus is 8 c."""
    return w.c * (I.I1**2 - 2 * I.I2 - 3)


def ogden(ops: Ops, I: Value, w: Value) -> Value:
    """2 mu / alpha^2 times the sum of (stretch^alpha - 1), from I1 and I2: eigenvalues have no slope where they meet.

    A small power of C is a series in Z = (C - 1) / (C + 1), whose traces follow from Cayley and Hamilton. It is then
    squared several times.
    """
    e1, e2 = ((part / (I.I1 + I.I2 + 2)) for part in (I.I2 - I.I1, 6 - I.I1 - I.I2))
    traces, power = [3.0, e1, e1 * e1 - 2 * e2], w.alpha / 2**SQUARINGS
    factors = [1.0, power, power * power / 2]
    for n in range(2, SERIES):
        traces.append(e1 * (traces[n] - traces[n - 2]) - e2 * traces[n - 1])
        factors.append((power * factors[n] + (n - 1) * factors[n - 1]) / (n + 1))
    odd, even = (sum(a * b for a, b in zip(traces[i::2], factors[i::2])) for i in (1, 2))
    u, v = even + odd, even - odd  # the traces of that power and of its inverse, less 3
    for _ in range(SQUARINGS):
        u, v = u * (u + 6) - 2 * v, v * (v + 6) - 2 * u
    return u * (2 * w.mu / (w.alpha * w.alpha))


def holzapfel_ogden(ops: Ops, I: Value, w: Value) -> Value:
    """Holzapfel and Ogden 2009, for myocardium whose fibres are circumferential and whose sheets are radial."""
    matrix = (ops.exp((I.I1 - 3) * w.b) - 1) * (w.a / (2 * w.b))
    coupling = (ops.exp(I.cr**2 * w.b_fs) - 1) * (w.a_fs / (2 * w.b_fs))
    sheets = exponential(ops, I.I1 - I.cc - I.zz - 1, w.a_s, w.b_s)
    return matrix + exponential(ops, I.cc - 1, w.a_f, w.b_f) + sheets + coupling
