"""Derive the activations' polynomials and write kernels/score/coefficients.pxi. Needs mpmath."""

import textwrap
from pathlib import Path

import mpmath as mp

mp.mp.dps = 60
TARGET = Path(__file__).parent.parent / "src/fastneuron/kernels/score/coefficients.pxi"
GELU_PIVOT = 4


def minimax(function, weight, low, high, terms):
    """Remez exchange on a grid. Returns coefficients, highest first, and the worst error."""
    size = 2000
    angles = (mp.pi * (i + mp.mpf(1) / 2) / size for i in range(size))
    grid = [(low + high) / 2 - (high - low) / 2 * mp.cos(angle) for angle in angles]
    points = [(x, function(x), weight(x)) for x in grid]
    nodes = [points[int((i + 0.3) * size / (terms + 1))] for i in range(terms + 1)]
    for _ in range(12):
        system = [
            [x**power for power in reversed(range(terms))] + [(-1) ** i / w]
            for i, (x, _, w) in enumerate(nodes)
        ]
        coefficients = list(mp.lu_solve(system, [y for _, y, _ in nodes]))[:terms]
        peaks = []
        for point in points:
            error = (mp.polyval(coefficients, point[0]) - point[1]) * point[2]
            if not peaks or (error > 0) != (peaks[-1][0] > 0):
                peaks.append((error, point))
            elif abs(error) > abs(peaks[-1][0]):
                peaks[-1] = (error, point)
        worst = max(abs(error) for error, _ in peaks)
        while len(peaks) > terms + 1:
            peaks.pop(0 if abs(peaks[0][0]) < abs(peaks[-1][0]) else -1)
        nodes = [point for _, point in peaks]
    return coefficients, worst


def expm1_tail(terms, _bits):
    """(exp(r) - 1 - r) / r**2 for |r| <= ln(2) / 2"""
    edge = mp.log(2) / 2 * mp.mpf("1.001")
    return minimax(
        lambda r: (mp.expm1(r) - r) / r**2, lambda r: abs(r**2 / mp.expm1(r)), -edge, edge, terms
    )


def log1p_tail(terms, _bits):
    """(2 atanh(u / 2) - u) / u**3 in s = u**2, for u <= 2 / 3"""

    def function(s):
        u = mp.sqrt(s)
        return (2 * mp.atanh(u / 2) - u) / u**3

    return minimax(function, lambda s: s, mp.mpf(0), mp.mpf(4) / 9, terms)


def normal_tail(terms, bits):
    """(a + 4) exp(a**2 / 2) Phi(-a) in t = a / (a + 4) - 1/2, until a Phi(-a) underflows"""

    def function(t):
        a = GELU_PIVOT * (t + 0.5) / (0.5 - t)
        return (a + GELU_PIVOT) * mp.exp(a * a / 2) * mp.ncdf(-a)

    last = mp.mpf(15 if bits == 32 else 39)
    high = last / (last + GELU_PIVOT) - 0.5
    return minimax(function, lambda t: 1 / function(t), mp.mpf(-0.5), high, terms)


def declaration(name, derive, terms, bits):
    coefficients, error = derive(terms, bits)
    start = f"    cdef double[{terms}] {name} = "
    listed = str([float(c) for c in coefficients])
    lines = textwrap.fill(
        listed, 100, initial_indent=start, subsequent_indent=" " * (len(start) + 1)
    )
    return f"    # Relative error {float(error):.1e} before rounding.\n{lines}\n"


def main():
    text = "# Written by tools/coefficients.py.\n"
    for derive, single, double in [(expm1_tail, 5, 10), (log1p_tail, 4, 10), (normal_tail, 10, 22)]:
        text += (
            f"\n\ncdef inline vec {derive.__name__}(vec x) noexcept nogil:\n"
            f"    # {derive.__doc__}\n"
            + declaration("single", derive, single, 32)
            + declaration("twice", derive, double, 64)
            + f"    return horner(x, single, {single}) if sizeof(real) == 4 "
            + f"else horner(x, twice, {double})\n"
        )
    TARGET.write_text(text)


if __name__ == "__main__":
    main()
