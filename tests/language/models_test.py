"""generate and score against NumPy."""

import numpy as np
from tiny import CONTEXT, END, Case, Gpt2, Llama

TEXT = b"Rays of Light"


class Models(Case):
    def check(self, *options):
        for model in Gpt2(), Llama():
            self.save(model)
            made = self.result("generate", "Rays", "--tokens=8", "--temperature=0", *options)
            self.assertEqual(made["prompt_ids"], list(b"Rays"))
            self.assertEqual(made["ids"], model.greedy(b"Rays", 8))
            scored = self.score(TEXT, *options)
            self.assertEqual(scored["tokens"], len(TEXT))
            self.assertAlmostEqual(np.log(scored["perplexity"]), model.surprises(TEXT).mean(), 5)

    def test_both_models_match_on_the_cpu(self):
        for kernel in "generate-cpu-plain", "generate-cpu-tuned", "matmul-cpu-plain":
            self.check("--kernel", kernel)
        self.check("--device=cpu")

    def test_both_models_match_on_the_gpu(self):
        self.save(Gpt2())
        if "--device cuda:" in self.command("generate", "a", "--tokens=0", "--device=cuda").stderr:
            self.skipTest("no GPU")
        self.check("--device=cuda")

    def test_weights_are_kept_as_stored_unless_asked(self):
        model = Llama()
        model.tensors = {name: values.astype("f2") for name, values in model.tensors.items()}
        expected = self.save(model).surprises(TEXT).mean()
        for asked, error in ("", 1e-5), ("f32", 1e-5), ("bf16", 0.05), ("int8", 0.05):
            scored = self.score(TEXT, *(["--weights", asked] if asked else []))
            self.assertEqual(scored["weights"], asked or "f16")
            self.assertAlmostEqual(scored["mean_nll"], expected, delta=error)

    def test_a_long_text_is_scored_in_windows_that_overlap_by_half(self):
        model, text, half = self.save(Gpt2()), (TEXT * 4)[: 2 * CONTEXT + 2], CONTEXT // 2
        expected = list(model.surprises(text[:CONTEXT]))
        for start in range(half, len(text) - half, half):
            expected += list(model.surprises(text[start : start + CONTEXT])[half - 1 :])
        self.assertEqual(len(expected), len(text) - 1)
        self.assertAlmostEqual(self.score(text)["mean_nll"], np.mean(expected), 5)

    def test_an_empty_prompt_is_the_token_that_starts_a_text(self):
        model = self.save(Llama())
        made = self.result("generate", "", "--tokens=4", "--temperature=0")
        self.assertEqual((made["prompt_ids"], made["ids"]), ([END], model.greedy([END], 4)))

    def test_a_copy_of_the_tied_matrix_and_an_old_mask_change_nothing(self):
        model = Gpt2()
        expected = model.surprises(TEXT).mean()
        model.tensors = {f"transformer.{name}": x for name, x in model.tensors.items()} | {
            "lm_head.weight": model.tensors["wte.weight"],
            "transformer.h.0.attn.bias": np.ones((1, 1, 2, 2), "f4"),
        }
        self.save(model)
        self.assertAlmostEqual(self.score(TEXT)["mean_nll"], expected, 5)
