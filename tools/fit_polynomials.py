"""Fits the polynomials of src/cpu/llvm/vector_math.cpp, and writes vector_math_coefficients.h.

Each fit is by least squares at Chebyshev nodes, which comes close to minimax, weighted so that it
minimises the relative error of the whole function rather than that of the polynomial.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.dps = 80
HEADER = Path(__file__).parent.parent / "src/cpu/llvm/vector_math_coefficients.h"
NODES = 120


@dataclass(frozen=True)
class Fit:
    name: str
    formula: str
    # Gives the polynomial's ideal value, and what an error of 1 in it does to the function.
    target: Callable[[mp.mpf], tuple[mp.mpf, mp.mpf]]
    begin: float
    # These two are for float32 and for float64.
    ends: tuple[float, float]
    terms: tuple[int, int]


def expm1(r: mp.mpf) -> tuple[mp.mpf, mp.mpf]:
    return (mp.expm1(r) - r) / r**2, r**2 / mp.expm1(r)


def atanh(z: mp.mpf) -> tuple[mp.mpf, mp.mpf]:
    s = mp.sqrt(z)
    return 2 * (mp.atanh(s) / s - 1) / z, z / 2


def erf(z: mp.mpf) -> tuple[mp.mpf, mp.mpf]:
    x = mp.sqrt(z)
    return mp.erf(x) / x - 1, x / mp.erf(x)


def log_erfc(t: mp.mpf) -> tuple[mp.mpf, mp.mpf]:
    return mp.log(mp.erfc(1 + t)), mp.erfc(1 + t) / mp.erf(1 + t)


def sin(z: mp.mpf) -> tuple[mp.mpf, mp.mpf]:
    r = mp.sqrt(z)
    return (mp.sin(r) - r) / r**3, r**3 / mp.sin(r)


def cos(z: mp.mpf) -> tuple[mp.mpf, mp.mpf]:
    r = mp.sqrt(z)
    return (mp.cos(r) - 1) / z, z / mp.cos(r)


FITS = [
    Fit("Expm1", "expm1(r) = r + r^2 P(r)", expm1, -0.3467, (0.3467, 0.3467), (5, 11)),
    Fit("Atanh", "2 atanh(s) = 2 s + s^3 P(s^2)", atanh, 0, (0.0295, 0.0295), (3, 7)),
    Fit("Erf", "erf(x) = x + x P(x^2)", erf, 0, (1, 1), (7, 12)),
    Fit("LogErfc", "erf(1 + t) = 1 - exp(P(t))", log_erfc, 0, (3, 5), (7, 17)),
    Fit("Sin", "sin(r) = r + r^3 P(r^2)", sin, 0, (0.617, 0.617), (3, 6)),
    Fit("Cos", "cos(r) = 1 + r^2 P(r^2)", cos, 0, (0.617, 0.617), (4, 7)),
]


def solve(fit: Fit, end: float, terms: int) -> tuple[list[mp.mpf], mp.mpf]:
    """The coefficients, highest power first, and the largest relative error at the nodes."""
    system, values = mp.matrix(NODES, terms), mp.matrix(NODES, 1)
    for i in range(NODES):
        x = fit.begin + (end - fit.begin) * (1 + mp.cospi((i + 0.5) / NODES)) / 2
        value, weight = fit.target(x)
        values[i] = value * weight
        for power in range(terms):
            system[i, power] = x**power * weight
    solution = mp.lu_solve(system, values)
    return list(solution)[::-1], mp.norm(system * solution - values, mp.inf)


def declare(fit: Fit) -> list[str]:
    lines = [f"/// {fit.formula}"]
    for bits, end, terms in zip((32, 64), fit.ends, fit.terms):
        coefficients, error = solve(fit, end, terms)
        dtype = np.float32 if bits == 32 else np.float64
        lines.append(f"inline constexpr std::array k{fit.name}F{bits} = {{")
        lines.append(f"    // On [{fit.begin}, {end}], with relative error {float(error):.1e}.")
        suffix = "F" if bits == 32 else ""
        lines += [f"    {dtype(c)!s}{suffix}," for c in coefficients]
        lines.append("};")
    return [*lines, ""]


def main() -> None:
    lines = [
        "// Written by tools/fit_polynomials.py. The highest power comes first.",
        "// clang-format off",
        "#pragma once\n",
        "#include <array>\n",
        "namespace opwright::coefficients {\n",
        *(line for fit in FITS for line in declare(fit)),
        "}  // namespace opwright::coefficients\n",
    ]
    HEADER.write_text("\n".join(lines))


if __name__ == "__main__":
    main()
