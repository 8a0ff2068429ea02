"""Tiny random language models, saved as the published ones are, and their logits by NumPy."""

import json
import os
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
TENSORF = Path(os.environ.get("TENSORF_BUILD", ROOT / "build")).resolve() / "tensorf"
END, CONTEXT, WIDTH = 256, 24, 16  # a token is a byte, or the end of a text


def tokenizer():
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = [byte for byte in range(256) if byte not in shown]
    letters = {chr(b): b for b in shown} | {chr(256 + i): b for i, b in enumerate(moved)}
    flags = dict.fromkeys(["lstrip", "rstrip", "single_word", "normalized"], False)
    level = {"type": "ByteLevel", "add_prefix_space": False}
    return {
        "added_tokens": [{"id": END, "content": "<end>", **flags}],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"vocab": letters, "merges": []},
    }


def safetensors(tensors):
    header, data = {}, b""
    for name, values in tensors.items():
        offsets = [len(data), len(data) + values.nbytes]
        kind = f"F{8 * values.itemsize}"
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": offsets}
        data += values.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def attention(q, k, v):
    """Each is (heads, tokens, size)."""
    k, v = (x.repeat(len(q) // len(x), axis=0) for x in (k, v))
    weights = np.tril(np.exp(q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[2])))
    return np.hstack(weights / weights.sum(-1, keepdims=True) @ v)


def heads(x, size):
    return x.reshape(len(x), -1, size).transpose(1, 0, 2)


class Tiny:
    def __init__(self, config, shapes):
        random = np.random.default_rng(1)
        self.config = {"vocab_size": END + 1, "bos_token_id": END, "eos_token_id": END, **config}
        self.tensors = {
            name: random.normal(len(shape) == 1 and "weight" in name, 0.3, shape).astype("f4")
            for name, shape in shapes.items()
        }

    def __getitem__(self, name):
        return self.tensors[name].astype(float)

    def greedy(self, ids, count):
        new = []
        while len(new) < count and (best := self.logits([*ids, *new])[-1].argmax()) != END:
            new.append(int(best))
        return new

    def surprises(self, ids):
        logits = self.logits(ids[:-1])
        return np.log(np.exp(logits).sum(-1)) - logits[range(len(logits)), list(ids[1:])]


class Gpt2(Tiny):
    def __init__(self):
        w = WIDTH
        layers = {"ln_1": (w,), "ln_2": (w,), "attn.c_attn": (w, 3 * w), "attn.c_proj": (w, w)}
        layers |= {"mlp.c_fc": (w, 4 * w), "mlp.c_proj": (4 * w, w)}
        shapes = {f"h.{i}.{name}": shape for i in range(2) for name, shape in layers.items()}
        shapes["ln_f"] = (w,)
        super().__init__(
            {"model_type": "gpt2", "n_positions": CONTEXT, "n_embd": w, "n_head": 2, "n_layer": 2},
            {"wte.weight": (END + 1, w), "wpe.weight": (CONTEXT, w)}
            | {f"{name}.weight": shape for name, shape in shapes.items()}
            | {f"{name}.bias": shape[-1:] for name, shape in shapes.items()},
        )

    def logits(self, ids):
        def norm(x, name):
            x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
            return x * self[f"{name}.weight"] + self[f"{name}.bias"]

        def dense(x, name):
            return x @ self[f"{name}.weight"] + self[f"{name}.bias"]

        x = self["wte.weight"][list(ids)] + self["wpe.weight"][: len(ids)]
        for h in "h.0", "h.1":
            qkv = heads(dense(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn"), 8)
            x += dense(attention(*np.split(qkv, 3)), f"{h}.attn.c_proj")
            u = dense(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc")
            u *= (1 + np.tanh(np.sqrt(2 / np.pi) * (u + 0.044715 * u**3))) / 2
            x += dense(u, f"{h}.mlp.c_proj")
        return norm(x, "ln_f") @ self["wte.weight"].T


class Llama(Tiny):
    def __init__(self):
        w = WIDTH
        layers = {"input_layernorm": (w,), "post_attention_layernorm": (w,)}
        layers |= {f"self_attn.{n}_proj": (w // 2 if n in "kv" else w, w) for n in "qkvo"}
        layers |= {"mlp.gate_proj": (40, w), "mlp.up_proj": (40, w), "mlp.down_proj": (w, 40)}
        shapes = {f"model.layers.{i}.{n}": shape for i in range(2) for n, shape in layers.items()}
        shapes |= {"model.embed_tokens": (END + 1, w), "model.norm": (w,), "lm_head": (END + 1, w)}
        config = {"model_type": "llama", "max_position_embeddings": CONTEXT, "rope_theta": 50}
        config |= {"hidden_size": w, "intermediate_size": 40, "num_hidden_layers": 2}
        config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 0.01}
        super().__init__(config, {f"{name}.weight": shape for name, shape in shapes.items()})

    def logits(self, ids):
        def norm(x, name):
            return x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.01) * self[f"{name}.weight"]

        def dense(x, name):
            return x @ self[f"{name}.weight"].T

        def turned(x):
            angles = np.outer(range(len(ids)), [1, 50**-0.5])
            points = (x[..., :2] + 1j * x[..., 2:]) * np.exp(1j * angles)
            return np.concatenate([points.real, points.imag], -1)

        x = self["model.embed_tokens.weight"][list(ids)]
        for h in "model.layers.0", "model.layers.1":
            u = norm(x, f"{h}.input_layernorm")
            q, k, v = (heads(dense(u, f"{h}.self_attn.{n}_proj"), 4) for n in "qkv")
            x += dense(attention(turned(q), turned(k), v), f"{h}.self_attn.o_proj")
            u = norm(x, f"{h}.post_attention_layernorm")
            gate, up = dense(u, f"{h}.mlp.gate_proj"), dense(u, f"{h}.mlp.up_proj")
            x += dense(gate / (1 + np.exp(-gate)) * up, f"{h}.mlp.down_proj")
        return dense(norm(x, "model.norm"), "lm_head")


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.text = self.folder / "text.txt"

    def save(self, model):
        (self.folder / "config.json").write_text(json.dumps(model.config))
        (self.folder / "tokenizer.json").write_text(json.dumps(tokenizer()))
        (self.folder / "model.safetensors").write_bytes(safetensors(model.tensors))
        return model

    def command(self, *words):
        return subprocess.run(
            [TENSORF, *words, "--model", self.folder], capture_output=True, encoding="utf-8"
        )

    def result(self, *words):
        run = self.command(*words, "--json")
        self.assertEqual(run.returncode, 0, run.stderr)
        return json.loads(run.stdout)

    def score(self, text, *options):
        self.text.write_bytes(text)
        return self.result("score", self.text, *options)

    def assert_refused(self, cause, *words):
        run = self.command(*(words or ("generate", "a")))
        self.assertRegex(run.stderr, cause)
        self.assertEqual((run.returncode, run.stdout, run.stderr.count("\n")), (1, "", 1))
