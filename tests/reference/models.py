"""The engines and the framework streams in slow, plain Python, one number at a time."""

import itertools
import random

import numpy as np


def philox_block(key, counter):
    words = [counter >> shift & 0xFFFFFFFF for shift in (0, 32, 64, 96)]
    keys = [key % 2**32, key >> 32]
    for _ in range(10):
        p, q = divmod(0xD2511F53 * words[0], 2**32), divmod(0xCD9E8D57 * words[2], 2**32)
        words = [q[0] ^ words[1] ^ keys[0], q[1], p[0] ^ words[3] ^ keys[1], p[1]]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words


def philox(key, counter):
    for block in itertools.count(counter):
        yield from philox_block(key, block)


def minstd(state):
    while True:
        state = state * 48271 % (2**31 - 1)
        yield state


def twister32(seed):
    """Python's own generator is this engine, under another seeding."""
    words = [seed]
    for i in range(1, 624):
        words.append((1812433253 * (words[-1] ^ words[-1] >> 30) + i) % 2**32)
    engine = random.Random()
    engine.setstate((3, (*words, 624), None))
    while True:
        yield engine.getrandbits(32)


def twister64(words):
    words = list(words)
    for i in itertools.cycle(range(312)):
        y = words[i] >> 31 << 31 | words[(i + 1) % 312] % 2**31
        y = words[i] = words[(i + 156) % 312] ^ y >> 1 ^ y % 2 * 0xB5026F5AA96619E9
        y ^= y >> 29 & 0x5555555555555555
        y ^= y << 17 & 0x71D67FFFEDA60000
        y ^= y << 37 & 0xFFF7EEE000000000
        yield y ^ y >> 43


def direct_seeding(seed):
    return itertools.accumulate(
        range(1, 312), lambda w, i: (6364136223846793005 * (w ^ w >> 62) + i) % 2**64, initial=seed
    )


def sequence_seeding(seed):
    cells = np.full(624, 0x8B8B8B8B, object)
    for k in range(624):
        a = cells[k] ^ cells[k - 318] ^ cells[k - 1]
        a = (a ^ a >> 27) * 1664525 % 2**32
        b = (a + (1 if k == 0 else 1 + seed if k == 1 else k)) % 2**32
        cells[k - 318], cells[k - 307], cells[k] = (cells[k - 318] + a) % 2**32, (cells[k - 307] + b) % 2**32, b
    for k in range(624):
        c = (cells[k] + cells[k - 318] + cells[k - 1]) % 2**32
        c = (c ^ c >> 27) * 1566083941 % 2**32
        d = (c - k) % 2**32
        cells[k - 318], cells[k - 307], cells[k] = cells[k - 318] ^ c, cells[k - 307] ^ d, d
    return cells[::2] + (cells[1::2] << 32)


def forward_shuffle(words, n):
    order = list(range(n))
    for i in range(n - 1):
        j = i + next(words) % (n - i)
        order[i], order[j] = order[j], order[i]
    return order


def paired_shuffle(draws, n, divide):
    def below(bound):
        quotient = (2**64 - 1) // bound
        if divide:
            return next(draw for draw in draws if draw < quotient * bound) // quotient
        return next(draw for draw in draws if draw * bound % 2**64 >= 2**64 % bound) * bound >> 64

    partners = [0] if n % 2 or n == 0 else [0, below(2)]
    while (i := len(partners)) < n:
        partners += divmod(below((i + 1) * (i + 2)), i + 2)
    order = list(range(n))
    for i, j in enumerate(partners[:n]):
        order[i], order[j] = order[j], order[i]
    return order


def _scaled(units, low, high, real):
    return [real(unit) * (real(high) - real(low)) + real(low) for unit in units]


class TensorFlow:
    def __init__(self, seed, seed2):
        self.key, self.counter = seed % 2**64, seed2 % 2**64 << 64

    def uniform(self, n, low, high, real):
        words = philox(self.key, self.counter)
        self.counter += 256 * n
        if real is np.float32:
            return _scaled([next(words) % 2**23 / 2**23 for _ in range(n)], low, high, real)
        return _scaled([(next(words) % 2**20 << 32 | next(words)) / 2**52 for _ in range(n)], low, high, real)

    def randperm(self, n):
        words = philox(self.key, self.counter)
        self.counter += (n + 2) // 4
        return forward_shuffle(words, n)


class Torch:
    def __init__(self, seed):
        self.draws = twister32(seed % 2**32)

    def uniform(self, n, low, high, real):
        if real is np.float32:
            return [next(self.draws) % 2**24 / 2**24 for _ in range(n)]
        return [(next(self.draws) << 32 | next(self.draws)) % 2**53 / 2**53 for _ in range(n)]

    def randperm(self, n):
        return forward_shuffle(self.draws, n)


class PaddleMinstd:
    def __init__(self, seed):
        self.state = seed % 2**32 % (2**31 - 1) or 1

    def uniform(self, n, low, high, real):
        draws = (draw - 1 for draw in minstd(self.state))
        if real is np.float32:
            units = [min(real(next(draws)) / 2**31, 1 - 2**-24) for _ in range(n)]
        else:
            units = [(next(draws) + next(draws) * 2147483646.0) / float(2**62 - 2**33) for _ in range(n)]
        return _scaled(units, np.float32(low), np.float32(high), real)


class Paddle:
    def __init__(self, seed, release):
        self.draws, self.divide = twister64(sequence_seeding(seed % 2**32)), release == "2.6"

    def uniform(self, n, low, high, real):
        units = [np.uint64(next(self.draws)).astype(real) / real(2**64) for _ in range(n)]
        units = [min(unit, np.nextafter(real(1), real(0))) for unit in units]
        return _scaled(units, np.float32(low), np.float32(high), real)

    def randperm(self, n):
        return paired_shuffle(self.draws, n, self.divide)


class PaddleOp(Paddle):
    def __init__(self, seed, release):
        self.seed, self.divide = seed, release == "2.6"

    def uniform(self, n, low, high, real):
        self.draws = twister64(direct_seeding(self.seed % 2**64))
        return super().uniform(n, low, high, real)

    def randperm(self, n):
        self.draws = twister64(direct_seeding(self.seed % 2**32))
        return super().randperm(n)
