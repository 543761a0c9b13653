"""A float16 KV cache of 32 heads of 128 that grows to 4,096 tokens, and a decode loop that uses it. Needs PyTorch."""

from functools import partial

import torch
from timing import race

import catenate as ct

HEADS, WIDTH, TOKENS = 32, 128, 4096
DECODED_TOKENS = 512


class Joined:
    cache = None

    def append(self, step):
        self.cache = step if self.cache is None else torch.cat([self.cache, step], 2)

    def view(self):
        return self.cache


class Preallocated:
    def __init__(self):
        self.cache, self.length = torch.empty(1, HEADS, TOKENS, WIDTH, dtype=torch.half), 0

    def append(self, step):
        self.cache[:, :, self.length : self.length + 1] = step
        self.length += 1

    def view(self):
        return self.cache[:, :, : self.length]


def reserved():
    cache = ct.Growable(axis=2)
    cache.reserve(TOKENS)
    return cache


CACHES = {
    "catenate": partial(ct.Growable, axis=2),
    "catenate_with_reserve": reserved,
    "torch.cat_per_step": Joined,
    "preallocated": Preallocated,
}


def fill(make_cache, step):
    cache = make_cache()
    for _ in range(TOKENS):
        cache.append(step)
        cache.view()


class Decoder(torch.nn.Module):
    """One block of a transformer."""

    def __init__(self, size=64, vocabulary=256):
        super().__init__()
        self.embed, self.norm = torch.nn.Embedding(vocabulary, size), torch.nn.LayerNorm(size)
        self.project, self.merge = torch.nn.Linear(size, 3 * HEADS * WIDTH), torch.nn.Linear(HEADS * WIDTH, size)
        self.head = torch.nn.Sequential(torch.nn.Linear(size, size), torch.nn.GELU(), torch.nn.Linear(size, vocabulary))

    @torch.no_grad()
    def decode(self, make_cache):
        keys, values, logits = make_cache(), make_cache(), [torch.zeros(256)]
        for _ in range(DECODED_TOKENS):
            x = self.embed(logits[-1].argmax())
            query, key, value = self.project(self.norm(x)).half().view(3, 1, HEADS, 1, WIDTH)
            keys.append(key)
            values.append(value)
            attended = torch.nn.functional.scaled_dot_product_attention(query, keys.view(), values.view())
            logits.append(self.head(x + self.merge(attended.float().flatten())))
        return torch.stack(logits)


torch.manual_seed(0)
model, step = Decoder(), torch.rand(1, HEADS, 1, WIDTH).half()
assert torch.equal(model.decode(CACHES["catenate"]), model.decode(Joined))
race(f"{TOKENS:,} appends", 3, **{name: partial(fill, cache, step) for name, cache in CACHES.items()})
race(f"Decoding {DECODED_TOKENS} tokens", 3, **{name: partial(model.decode, cache) for name, cache in CACHES.items()})
