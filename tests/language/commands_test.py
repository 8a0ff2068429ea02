"""What generate and score print, and what they refuse."""

import json
import os
import subprocess

import numpy as np
from tiny import CONTEXT, END, ROOT, TENSORF, Case, Gpt2, Llama


def reciting(ids):
    """A GPT-2 whose greedy text after one token is these ids, since only positions count in it."""
    model = Gpt2()
    model.config["tie_word_embeddings"] = False
    model.tensors = {name: 0 * values for name, values in model.tensors.items()}
    model.tensors["lm_head.weight"] = model.tensors["wte.weight"].copy()
    model.tensors["ln_f.weight"] += 1
    for place, token in enumerate(ids):
        model.tensors["wpe.weight"][place, place] = 1
        model.tensors["lm_head.weight"][token, place] = 9
    return model


class Output(Case):
    def test_the_text_has_whole_characters_and_stops_at_the_end_token(self):
        self.save(reciting([*'é"東\n'.encode(), END, 65]))
        run = self.command("generate", ">", "--temperature=0")
        self.assertEqual(run.stdout, '>é"東\n\n')
        self.assertRegex(run.stderr, "7 tokens on the CPU in f32, .* tokens/s")
        made = self.result("generate", ">", "--temperature=0")
        self.assertEqual((made["text"], made["stop"]), ('é"東\n', "end"))
        self.assertGreater(made["tokens_per_second"], 0)
        cut = self.result("generate", ">", "--temperature=0", "--tokens=4")
        self.assertEqual(cut["text"], 'é"\ufffd')

    def test_the_end_token_is_that_of_the_generation_config_and_may_be_none(self):
        model = reciting([65, 66, END, 67])
        model.config["eos_token_id"] = None
        self.save(model)
        words = "generate", ">", "--temperature=0", "--tokens=4"
        self.assertEqual(self.result(*words)["text"], "AB<end>C")
        generation = self.folder / "generation_config.json"
        generation.write_text('{"eos_token_id": [256, 66], "temperature": 0.6}')
        self.assertEqual(self.result(*words)["text"], "A")
        generation.write_text('{"repetition_penalty": 1.3}')
        self.assert_refused("generation_config.json: repetition_penalty is 1.3")

    def test_a_null_start_token_does_not_become_the_default(self):
        model = Llama()
        model.config["bos_token_id"] = None
        self.save(model)
        self.assert_refused("an empty prompt needs a bos_token_id", "generate", "")

    def test_a_prompt_may_start_with_a_dash(self):
        self.save(Gpt2())
        for prompt in "-hello there", "--said he":
            self.assertEqual(bytes(self.result("generate", prompt)["prompt_ids"]), prompt.encode())

    def test_control_characters_do_not_reach_a_terminal(self):
        text = "\x1b[2J\a\x9b\x7f\r\0"
        self.save(reciting([*text.encode(), END]))
        for options in [], ["--json"]:
            shown = self.command("generate", ">", "--temperature=0", *options).stdout
            self.assertNotRegex(shown, "[\0-\x08\x0b-\x1f\x7f-\x9f]")
        self.assertEqual(json.loads(shown)["text"], text)

    def test_a_full_context_ends_the_text_and_says_so(self):
        self.save(Gpt2())
        run = self.command("generate", "a" * (CONTEXT - 2), "--temperature=0", "--json")
        self.assertEqual((run.returncode, len(json.loads(run.stdout)["ids"])), (0, 2))
        self.assertIn("fills the model's context of 24 tokens", run.stderr)
        self.assert_refused("has 25 tokens, but the model's context is 24", "generate", "a" * 25)

    def test_a_seed_gives_the_same_text_again(self):
        self.save(Llama())
        first = self.result("generate", "a")
        again = self.result("generate", "a", f"--seed={first['seed']}")
        self.assertEqual(first["ids"], again["ids"])
        one, two = (self.result("generate", "a", f"--seed={seed}")["ids"] for seed in (1, 2))
        self.assertNotEqual(one, two)
        greedy = self.result("generate", "a", "--temperature=0")["ids"]
        for option in "--top-k=1", "--top-p=0.001":
            self.assertEqual(self.result("generate", "a", option)["ids"], greedy)

    def test_a_text_scores_the_same_however_it_was_saved(self):
        self.save(Gpt2())
        text = "é one\ntwo\n"
        expected = self.score(text.encode())["perplexity"]
        for encoding in "utf-8", "utf-8-sig", "utf-16":
            saved = text.replace("\n", "\r\n").encode(encoding)
            self.assertEqual(self.score(saved)["perplexity"], expected)
        self.assertEqual(self.score(b"+/v8 is no mark")["tokens"], 15)

    def test_info_lists_the_tensors_of_a_folder(self):
        model = self.save(Llama())
        listed = json.loads(subprocess.check_output([TENSORF, "info", self.folder, "--json"]))
        shapes = {tensor["name"]: tuple(tensor["shape"]) for tensor in listed["tensors"]}
        self.assertEqual(shapes, {name: values.shape for name, values in model.tensors.items()})


class Refusals(Case):
    def test_a_setting_that_is_not_implemented_is_named(self):
        for kind, key, value in (
            (Gpt2, "model_type", "bert"),
            (Gpt2, "scale_attn_by_inverse_layer_idx", True),
            (Gpt2, "n_head", 5),
            (Gpt2, "n_layer", -1),
            (Llama, "rope_scaling", {"rope_type": "llama3", "factor": 8}),
            (Llama, "rope_scaling", {"type": "linear", "factor": 2}),
            (Llama, "hidden_act", "gelu"),
            (Llama, "attention_bias", True),
            (Llama, "sliding_window", 4),
        ):
            model = kind()
            model.config[key] = value
            self.save(model)
            self.assert_refused(f"config.json: {key}")

    def test_tensors_that_contradict_the_settings_are_named(self):
        for change, cause in (
            ({"n_layer": 1}, "h.1.* has no place"),
            ({"n_layer": 3}, "h.2.ln_1.weight"),
            ({"n_inner": 32}, r"c_fc.weight.* \(16, 64\), but config.json makes it \(16, 32\)"),
        ):
            model = Gpt2()
            model.config |= change
            self.save(model)
            self.assert_refused(f"model.safetensors: .*{cause}")

    def test_a_nan_or_an_overflow_gives_no_text(self):
        model = Gpt2()
        model.tensors["h.1.mlp.c_fc.weight"][3, 3] = np.nan
        self.save(model)
        self.assert_refused("h.1.mlp.c_fc.weight.*not finite")
        model.tensors["h.1.mlp.c_fc.weight"][3] = 3e38
        self.save(model)
        for temperature in "01":
            self.assert_refused("overflow", "generate", "", "--temperature", temperature)

    def test_a_missing_or_cut_file_is_named(self):
        for name in "config.json", "tokenizer.json", "model.safetensors":
            self.save(Gpt2())
            path = self.folder / name
            path.write_bytes(path.read_bytes()[:-9])
            self.assert_refused(name)
            path.unlink()
            self.assert_refused(f"{name}: .*No such file")

    def test_a_text_that_cannot_be_scored_is_named(self):
        self.save(Gpt2())
        for text, cause in (b"a", "needs two"), (b"caf\xe9 ", "UTF-8"), (b"a\0b\0", "UTF-16"):
            self.text.write_bytes(text)
            self.assert_refused(f"text.txt: .*{cause}", "score", self.text)

    def test_a_download_with_another_sum_is_not_kept(self):
        self.save(Gpt2())
        target = self.folder / "downloaded"
        places = {"GPT2_URL": self.folder.as_uri(), "GPT2_DIR": str(target)}
        run = subprocess.run(ROOT / "scripts/gpt2.sh", env=os.environ | places, capture_output=True)
        self.assertIn(b"config.json: its SHA-256 sum is not GPT-2's", run.stderr)
        self.assertEqual((run.returncode, list(target.iterdir())), (1, []))
