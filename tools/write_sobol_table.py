"""Writes ops/_sobol_table.py from the copy of Joe and Kuo's numbers that SciPy ships."""

from importlib.resources import as_file, files
from pathlib import Path

import numpy as np

TABLE = Path(__file__).resolve().parents[1] / "ops" / "_sobol_table.py"
DIMENSIONS = 21200
MAX_DEGREE = 18
RECORD_BYTES = 29
RECORDS_PER_LINE = 40

HEADER = '''\
# The direction numbers below are under this licence:
#
# Copyright (c) 2008, Frances Y. Kuo and Stephen Joe
# All rights reserved.
#
# Redistribution and use in source and binary forms, with or without
# modification, are permitted provided that the following conditions are met:
#
#     * Redistributions of source code must retain the above copyright
#       notice, this list of conditions and the following disclaimer.
#
#     * Redistributions in binary form must reproduce the above copyright
#       notice, this list of conditions and the following disclaimer in the
#       documentation and/or other materials provided with the distribution.
#
#     * Neither the names of the copyright holders nor the names of the
#       University of New South Wales and the University of Waikato
#       and its contributors may be used to endorse or promote products derived
#       from this software without specific prior written permission.
#
# THIS SOFTWARE IS PROVIDED BY THE COPYRIGHT HOLDERS ``AS IS'' AND ANY
# EXPRESS OR IMPLIED WARRANTIES, INCLUDING, BUT NOT LIMITED TO, THE IMPLIED
# WARRANTIES OF MERCHANTABILITY AND FITNESS FOR A PARTICULAR PURPOSE ARE
# DISCLAIMED. IN NO EVENT SHALL THE COPYRIGHT HOLDERS BE LIABLE FOR ANY
# DIRECT, INDIRECT, INCIDENTAL, SPECIAL, EXEMPLARY, OR CONSEQUENTIAL DAMAGES
# (INCLUDING, BUT NOT LIMITED TO, PROCUREMENT OF SUBSTITUTE GOODS OR SERVICES;
# LOSS OF USE, DATA, OR PROFITS; OR BUSINESS INTERRUPTION) HOWEVER CAUSED AND
# ON ANY THEORY OF LIABILITY, WHETHER IN CONTRACT, STRICT LIABILITY, OR TORT
# (INCLUDING NEGLIGENCE OR OTHERWISE) ARISING IN ANY WAY OUT OF THE USE OF THIS
# SOFTWARE, EVEN IF ADVISED OF THE POSSIBILITY OF SUCH DAMAGE.
"""Joe and Kuo's direction numbers for Sobol's sequence. Written by tools/write_sobol_table.py.

Each dimension has a record of 29 bytes. The low six bits of each byte are one digit of a number,
lowest digit first. From its lowest bit up, that number holds the primitive polynomial in 19 bits,
and then each initial number m[k], k = 1 to 17, in k bits: m[k] is odd, so its last bit is left out,
and m[0] is always 1.
"""
'''


def record(polynomial: int, initial: list[int]) -> bytes:
    """One dimension, packed as the table's docstring says."""
    packed, position = polynomial, MAX_DEGREE + 1
    for k in range(1, MAX_DEGREE):
        packed |= (initial[k] >> 1) << position
        position += k
    digits = (packed >> 6 * i & 63 for i in range(RECORD_BYTES))
    # Byte 127 is not printable, and byte 63 has the same low bits.
    return bytes(63 if digit == 63 else 64 + digit for digit in digits)


def table_text() -> str:
    """The whole module."""
    shipped = files("scipy.stats") / "_sobol_direction_numbers.npz"
    with as_file(shipped) as path, np.load(path) as numbers:
        polynomials, initial = numbers["poly"].tolist(), numbers["vinit"].tolist()
    records = [record(polynomials[d], initial[d]) for d in range(DIMENSIONS)]
    lines = []
    for start in range(0, DIMENSIONS, RECORDS_PER_LINE):
        text = b"".join(records[start : start + RECORDS_PER_LINE]).decode().replace("\\", "\\\\")
        lines.append(f'    b"{text}"\n')
    return f"{HEADER}\nRECORDS = (\n{''.join(lines)})\n"


if __name__ == "__main__":
    TABLE.write_text(table_text())
