"""export(), on live PyTorch modules."""

import copy
import json
import os
import shlex
import subprocess
import warnings
from unittest import mock

from support import ROOT, TENSORF, Case, export, needs, np

needs("torch")

import networks  # noqa: E402
import torch  # noqa: E402
from networks import Around, trained  # noqa: E402
from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402


class Modules(Case):
    def setUp(self):
        super().setUp()
        torch.manual_seed(0)

    def check(self, module, layers, shape=(6,)):
        export.export(module, torch.zeros(2, *shape), self.out)
        x = torch.tensor(2 * self.normal(20, *shape))
        self.assert_gives(x, module(x).detach())
        self.assertEqual(self.layers(), layers)

    def assert_refused(self, module, cause, shape=(2, 6)):
        with self.assertRaisesRegex(export.ExportError, cause):
            export.export(module, torch.ones(shape), self.out)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_every_kind_of_layer_gives_pytorchs_outputs(self):
        self.check(networks.every_layer(), networks.EVERY_LAYER, shape=(1, 2, 3))

    def test_an_activation_is_recognised_however_it_is_spelt(self):
        for name, function in [
            ("relu", lambda x: x.relu_()),
            ("relu", lambda x: x.clamp(min=0)),
            ("relu", lambda x: F.dropout(F.relu(x, inplace=True), training=False)),
            ("leaky_relu", lambda x: torch.max(x, 0.3 * x)),
            ("leaky_relu", nn.PReLU()),
            ("elu", lambda x: torch.where(x > 0, x, 0.5 * (x.exp() - 1))),
            ("elu", nn.SELU()),
            ("gelu", lambda x: x * 0.5 * (1 + torch.erf(x / 2**0.5))),
            ("gelu_tanh", networks.spelt_out_gelu_tanh),
            ("silu", lambda x: x * x.sigmoid()),
            ("sigmoid", lambda x: 1 / (1 + torch.exp(-x))),
            ("tanh", lambda x: x.tanh().clamp(-1, 1)),
        ]:
            with self.subTest(name):
                self.check(Around(function), f"linear+{name} linear")

    def test_softmax_and_layer_norm_may_stand_anywhere(self):
        def norm(width, **options):
            return nn.LayerNorm(width, **options)

        for layers, module in [
            ("layer_norm linear+relu linear", Around(before=norm(6))),
            ("linear layer_norm+relu linear", Around(nn.Sequential(norm(8), nn.ReLU()))),
            ("linear+relu linear layer_norm", Around(after=norm(3, elementwise_affine=False))),
            ("linear layer_norm linear", Around(networks.spelt_out_layer_norm)),
            ("linear softmax linear", Around(nn.Softmax(-1))),
            ("linear+relu linear log_softmax", Around(after=lambda x: x.softmax(1).log())),
            ("linear+relu linear softmax", Around(after=lambda x: x.log_softmax(1).exp())),
            ("linear+relu linear softmax linear", Around(after=lambda x: x.softmax(1)[:, 1])),
        ]:
            with self.subTest(layers):
                self.check(trained(module), layers)

    def test_reshapes_slices_and_scalings_fold_away(self):
        mean, deviation = torch.rand(6), torch.rand(6) + 0.5
        for module, shape in [
            (Around(before=lambda x: x.view(x.size(0), -1)), (1, 2, 3)),
            (Around(before=lambda x: x.permute(0, 2, 1).reshape(-1, 6)), (2, 3)),
            (Around(before=lambda x: (x - mean) / deviation), (6,)),
            (Around(before=lambda x: x[:, 1:7]), (9,)),
            (Around(after=lambda x: 3 * x.chunk(2, dim=-1)[0] + 1), (6,)),
            (Around(), (1, 6)),
        ]:
            with self.subTest(shape):
                self.check(module, "linear+relu linear", shape)

    def test_a_scale_after_the_last_activation_is_a_layer(self):
        self.check(Around(after=lambda x: 2 * x.tanh()), "linear+relu linear+tanh scale")

    def test_a_large_mean_is_subtracted_before_the_weights(self):
        module = Around(before=lambda x: (x - 101325.0) / 0.5)
        export.export(module, torch.full((1, 6), 101325.0), self.out)
        x = torch.tensor(101325 + self.normal(20, 6))
        self.assert_gives(x, module(x).detach())
        self.assertEqual(self.layers(), "scale linear+relu linear")
        self.assertLess(abs(self.tensor("check.inputs") - 101325).max(), 3)

    def test_pytorch_computes_in_double_where_its_own_rounding_is_too_large(self):
        module = Around(before=nn.BatchNorm1d(6)).eval()
        module.before.running_mean.fill_(30000.7)
        export.export(module, torch.full((1, 6), 30000.0), self.out)
        x = torch.tensor(30000 + self.normal(20, 6))
        self.assert_gives(x, module.double()(x.double()).detach())

    def test_a_layer_may_be_used_twice(self):
        shared = nn.Linear(8, 8)
        self.check(Around(lambda x: shared(shared(x).tanh())), "linear linear+tanh linear linear")

    def test_wrappers_and_parametrisations_are_seen_through(self):
        normed = Around()
        nn.utils.parametrizations.weight_norm(normed.first)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            traced = torch.jit.trace(Around(), torch.zeros(1, 6))
            frozen = torch.jit.freeze(traced.eval())
        compiled = nn.Sequential(torch.compile(Around(), backend="eager"))
        for module in normed, traced, frozen, compiled:
            with self.subTest(type(module).__name__):
                self.check(module, "linear+relu linear")
        parallel, x = nn.DataParallel(Around()), torch.tensor(self.normal(20, 6))
        export.export(parallel, x, self.out)
        self.assert_gives(x, parallel.module.cpu()(x).detach())

    def test_half_and_double_weights_are_exported_and_left_alone(self):
        for dtype in torch.float16, torch.bfloat16, torch.float64:
            module = networks.every_layer().to(dtype)
            export.export(module, torch.ones(1, 6, dtype=dtype), self.out)
            self.assertEqual({tensor.dtype for tensor in module.parameters()}, {dtype})
            x = torch.tensor(self.normal(20, 6))
            self.assert_gives(x, module.double()(x.double()).detach())

    def test_several_arguments_stand_side_by_side(self):
        class Critic(Around):
            def forward(self, state, action):
                return super().forward(torch.cat([action, state / 255], dim=1))

        module, x = Critic(), torch.tensor(self.normal(20, 6))
        export.export(module, (torch.zeros(3, 4, dtype=torch.uint8), x[:3, 4:]), self.out)
        self.assert_gives(x, module(x[:, :4], x[:, 4:]).detach())

    def test_a_training_module_is_exported_in_eval_mode_and_left_as_it_was(self):
        module = networks.every_layer().train()
        module[3].eval()
        flags, state = [m.training for m in module.modules()], copy.deepcopy(module.state_dict())
        example = torch.tensor(self.normal(3, 6))
        with torch.inference_mode():
            export.export(module, example, self.out)
        self.assertEqual([m.training for m in module.modules()], flags)
        self.assertTrue(all(torch.equal(x, state[key]) for key, x in module.state_dict().items()))
        inputs = self.tensor("check.inputs")
        np.testing.assert_array_equal(inputs[:3], example)
        expected = module.eval()(torch.tensor(inputs)).detach()
        np.testing.assert_allclose(self.tensor("check.outputs"), expected, rtol=1e-6)
        self.assertEqual(self.metadata("source"), f"PyTorch {torch.__version__}")

    def test_generated_samples_do_not_saturate_a_softmax(self):
        module = Around(after=lambda x: (300 * x).softmax(1))
        nn.init.zeros_(module.first.bias)
        nn.init.zeros_(module.last.bias)
        export.export(module, torch.ones(1, 6), self.out)
        outputs = self.tensor("check.outputs")
        self.assertTrue(((outputs > 0.05) & (outputs < 0.95)).any(axis=0).all(), outputs)

    def test_labels_and_pixels_are_stored(self):
        labels = ['a "cat"', "é", np.int64(7)]
        export.export(Around(), torch.ones(6), self.out, pixels=(0.5, -1), labels=labels)
        self.assertEqual(json.loads(self.metadata("labels")), labels)
        self.assertEqual(json.loads(self.metadata("pixels")), {"scale": 0.5, "offset": -1})
        with self.assertRaisesRegex(export.ExportError, "labels must be 3"):
            export.export(Around(), torch.ones(6), self.out, labels=["one"])
        with self.assertRaisesRegex(export.ExportError, "pixels must be"):
            export.export(Around(), torch.ones(6), self.out, pixels=1 / 255)

    def test_anything_else_is_refused_by_name(self):
        inner = nn.Linear(8, 8)

        def overwrite_half(x):
            x[:, :4] *= 2
            return x

        for cause, module in [
            ("add in Around joins two paths", Around(lambda x: x + inner(x).relu())),
            ("cat in Around joins", Around(lambda x: torch.cat([x.relu(), x.tanh()], 1)[:, 4:12])),
            ("softplus in Softplus 'between'", Around(nn.Softplus())),
            ("in Hardswish 'between'", Around(nn.Hardswish())),
            ("sigmoid in Around", Around(lambda x: x * torch.sigmoid(1.702 * x))),
            ("softmax in Softmax 'after' works along axes .0.", Around(after=nn.Softmax(0))),
            ("BatchNorm1d.* mixes", Around(nn.BatchNorm1d(8, track_running_stats=False))),
            ("flip.* rows of a batch", Around(lambda x: x.flip(0))),
            ("draws random numbers", Around(F.dropout)),
            ("branch on the input", Around(lambda x: x if x.sum() > 0 else -x)),
            ("writes into a tensor", Around(overwrite_half)),
            ("returns Tensor, Tensor", Around(after=lambda x: (x, x.relu()))),
            ("argmax", Around(after=lambda x: x.argmax(1))),
            ("NaN or infinite", Around(before=lambda x: x / 0)),
        ]:
            with self.subTest(cause):
                self.assert_refused(module, cause)
        self.assert_refused(nn.Sequential(nn.Conv1d(1, 1, 3)), "in Conv1d '0'", (2, 1, 6))
        self.assert_refused(Around(), "in Linear 'first'.* whole rows", (2, 5, 6))
        self.assert_refused(Around(), r"fails on inputs of \(2, 7\)", (2, 7))

    def test_clamps_are_exported_with_a_bound_for_each_value_or_for_all(self):
        x, bounds = torch.tensor(5 * self.normal(20, 6)), torch.tensor([0.1, 1, torch.inf, 3] * 2)
        for function in nn.ReLU6(), nn.Hardtanh(), lambda h: h.minimum(bounds).maximum(-bounds):
            module = Around(function)
            export.export(module, x, self.out)
            self.assert_gives(x, module(x).detach())

    def test_one_of_several_outputs_is_chosen_by_its_index_or_its_key(self):
        x = torch.tensor(self.normal(20, 6))
        for key, after in [
            (1, lambda y: (y.argmax(1), y.tanh())),
            ("value", lambda y: {"action": y, "value": y.sigmoid()}),
        ]:
            module = Around(after=after)
            export.export(module, x, self.out, output=key)
            self.assert_gives(x, module(x)[key].detach())
            with self.assertRaisesRegex(export.ExportError, "has no output 2"):
                export.export(module, x, self.out, output=2)

    def test_what_the_loader_would_refuse_is_not_written(self):
        self.assert_refused(nn.Sequential(*[nn.Softmax(1)] * 1001), "1,001 layers")
        self.assert_refused(Around(after=lambda x: 0 * x), "only zeros")
        with mock.patch("exporter.check.MAX_WEIGHTS", 255):
            self.assert_refused(Around(), "256 weights")

    def test_the_program_in_the_manual_compiles(self):
        if not (TENSORF.parent / "tensorf.h").exists():
            self.skipTest("needs `make single`")
        export.export(networks.every_layer(), torch.zeros(1, 6), self.out)
        manual = (ROOT / "docs/model.md").read_text()
        (self.folder / "app.cpp").write_text(manual.split("```c++")[1].split("```")[0])
        compiler = shlex.split(os.environ.get("TENSORF_CXX", "c++"))
        for words in [
            [TENSORF, "embed", self.out, "-o", "policy.h"],
            [*compiler, "-std=c++20", f"-I{TENSORF.parent}", "-fsyntax-only", "app.cpp"],
        ]:
            run = subprocess.run(words, cwd=self.folder, capture_output=True, text=True)
            self.assertEqual(run.returncode, 0, run.stderr)

    def test_what_escapes_the_recording_is_caught_by_the_samples(self):
        module = Around(lambda x: x + torch.tensor(np.sin(x.tolist()), dtype=x.dtype))
        self.assert_refused(module, "differ from PyTorch", (1, 6))
