"""Seeded damage to files, for tests that a reader either refuses a file or reads it soundly."""

import numpy as np

_FRAGMENTS = [
    *(b" ", b"\n", b"\r", b"\t", b":", b"#", b"-", b"+", b".", b"e", b"0", b"7", b"\0", b"\xff"),
    *(b"nan", b"1e999", b"qid:", b"-1", b"2147483648", b"99999999999999999999999", b"SV\n"),
]


def mutants(content, count, seed=0):
    """Yield copies of `content` with one to three insertions, deletions, repeats or cuts."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        mutant = content
        for _ in range(rng.integers(1, 4)):
            at, span = rng.integers(len(mutant) + 1), rng.integers(1, 12)
            head, tail = mutant[:at], mutant[at:]
            fragment = _FRAGMENTS[rng.integers(len(_FRAGMENTS))]
            options = [fragment + tail, fragment + tail[1:], tail[span:], tail[:span] + tail, b""]
            mutant = head + options[rng.choice(5, p=[0.3, 0.4, 0.15, 0.1, 0.05])]
        yield mutant
