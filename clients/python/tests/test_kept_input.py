import random

from guestwire._stream.kept_input import KeptInput


def test_it_holds_what_a_plain_buffer_would():
    chance, kept, plain = random.Random(1), KeptInput(), b""
    for _ in range(2000):
        if chance.random() < 0.6:
            data = chance.randbytes(chance.choice([0, 1, 100, 20_000, 40_000]))
            kept.append(data)
            plain += data
        else:
            count = chance.choice([0, 1, 100, 30_000, 100_000])
            kept.drop(count)
            plain = plain[count:]
        start, end = sorted(chance.choices([0, len(plain), chance.randint(0, len(plain)), len(plain) // 2], k=2))
        assert (len(kept), kept.between(start, end)) == (len(plain), plain[start:end])
