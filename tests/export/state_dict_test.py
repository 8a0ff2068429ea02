"""The command, on state dicts."""

import argparse
import importlib.util
import os
from collections import OrderedDict
from unittest import mock

from support import Case, needs, np

needs("torch")

import torch  # noqa: E402
from networks import trained  # noqa: E402
from torch import nn  # noqa: E402


def named(**modules):
    return trained(nn.Sequential(OrderedDict(modules)))


class StateDicts(Case):
    def setUp(self):
        super().setUp()
        torch.manual_seed(0)
        self.network = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3, bias=False))

    def saved(self, contents, **options):
        torch.save(contents, self.folder / "model.pt", **options)
        return self.folder / "model.pt"

    def check(self, network, path, *options):
        messages = self.export_file(path, *options)
        x = torch.tensor(self.normal(20, 6))
        self.assert_gives(x, network(x).detach())
        return messages

    def test_it_is_found_in_a_checkpoint_and_under_prefixes(self):
        state = self.network.state_dict()
        optimiser = {"state": {0: {"step": torch.tensor(9)}}, "param_groups": [{"lr": 0.1}]}
        for contents in [
            state,
            self.network.state_dict(prefix="module._orig_mod."),
            {"epoch": 3, "model_state_dict": state, "optimizer": optimiser},
            {"best": state, "loss": torch.tensor(0.1)},
            {"model": state, "loss": np.float64(0.1), "args": argparse.Namespace(at=self.folder)},
            {"run": {"model": state, "optimizer": optimiser}, "history": np.zeros(3)},
            state | {"epoch": 3},
            (state, optimiser),
        ]:
            messages = self.check(self.network, self.saved(contents), "--activation", "relu")
            self.assertIn("proves the file, but not", messages)
        old = self.saved(state, _use_new_zipfile_serialization=False)
        self.check(self.network, old, "--activation", "relu")

    def test_what_else_a_checkpoint_holds_is_mentioned(self):
        path = self.saved({"model": self.network.state_dict(), "mean": torch.ones(6)})
        messages = self.check(self.network, path, "--activation", "relu")
        self.assertIn("also holds ['mean']", messages)

    def test_tensors_that_were_saved_on_a_gpu_need_none(self):
        with mock.patch("torch.serialization.location_tag", return_value="cuda:0"):
            path = self.saved(self.network.state_dict())
        self.assertIn(b"cuda:0", path.read_bytes())
        self.check(self.network, path, "--activation", "relu")

    def test_safetensors_keys_run_in_natural_order(self):
        if importlib.util.find_spec("safetensors") is None:
            self.skipTest("needs the Python package safetensors")
        from safetensors.torch import save_file

        network = nn.Sequential(*(m for _ in range(7) for m in (nn.Linear(6, 6), nn.Tanh())))[:-1]
        save_file(network.bfloat16().state_dict(), self.folder / "bare")
        self.check(network.float(), self.folder / "bare", "--activation", "tanh")

    def test_each_layer_may_have_its_own_activation(self):
        network = nn.Sequential(nn.Linear(6, 8), nn.LeakyReLU(0.2), nn.Linear(8, 3), nn.Softmax(1))
        path = self.saved(network.state_dict())
        self.check(network, path, "--activation", "leaky_relu:0.2,softmax")
        logistic = nn.Sequential(nn.Linear(6, 1), nn.Sigmoid())
        self.check(logistic, self.saved(logistic[0].state_dict()), "--activation", "sigmoid,")

    def test_the_activation_is_never_guessed(self):
        path = self.saved(self.network.state_dict())
        self.assert_file_refused(path, "give --activation", status=2)
        for text, cause in [
            ("swish", "unknown activation 'swish'"),
            ("relu,relu,relu", "3 names for 2"),
            ("softmax", "would follow the hidden layers"),
            ("relu:2", "no parameter"),
            ("elu:nan", "must be a number"),
        ]:
            self.assert_file_refused(path, cause, "--activation", text, status=2)

    def test_shapes_and_numbers_give_the_order_and_registration_does_not(self):
        network = named(
            stem=nn.Linear(6, 8), fc2=nn.Linear(8, 8), fc10=nn.Linear(8, 8), head=nn.Linear(8, 3)
        )
        path = self.saved(dict(reversed(network.state_dict().items())))
        self.assertIn("stem, fc2, fc10, head", self.check(network, path, "--activation", "none"))

    def test_an_ambiguous_order_is_reported(self):
        network = named(first=nn.Linear(6, 8), left=nn.Linear(8, 8), right=nn.Linear(8, 8))
        path = self.saved(network.state_dict())
        self.assert_file_refused(path, 'ambiguous.*"left"', "--activation", "relu")
        network = named(
            enc1=nn.Linear(6, 4), enc2=nn.Linear(4, 2), dec2=nn.Linear(2, 5), dec1=nn.Linear(5, 6)
        )
        path = self.saved(network.state_dict())
        self.assert_file_refused(path, 'ambiguous.*"dec1".*0.encoder', "--activation", "relu")
        order = ["enc1", "enc2", "dec2", "dec1"]
        numbered = {f"{order.index(key[:4])}.{key}": x for key, x in network.state_dict().items()}
        self.check(network, self.saved(numbered), "--activation", "none")

    def test_numbers_may_count_down_where_the_shapes_leave_no_doubt(self):
        network = named(fc2=nn.Linear(6, 8), fc1=nn.Linear(8, 3))
        self.check(network, self.saved(network.state_dict()), "--activation", "none")

    def test_a_sequentials_numbers_place_its_norms(self):
        network = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 8))
        network = trained(network.extend([nn.ReLU(), nn.LayerNorm(8), nn.Linear(8, 3)]))
        self.check(network, self.saved(network.state_dict()), "--activation", "relu")
        blocks = named(body=network[:4], head=nn.Sequential(*network[4:]))
        self.check(blocks, self.saved(blocks.state_dict()), "--activation", "relu")

    def test_other_norms_must_be_placed_by_the_user(self):
        first, norm, last = nn.Linear(6, 6), nn.BatchNorm1d(6), nn.Linear(6, 3)
        path = self.saved(named(fc1=first, fc2=last, bn1=norm).state_dict())
        self.assert_file_refused(path, "'bn1'.*--norm", "--activation", "relu", status=2)
        for place, middle in ("before", [norm, nn.ReLU()]), ("after", [nn.ReLU(), norm]):
            network = nn.Sequential(first, *middle, last)
            self.check(network, path, "--activation", "relu", "--norm", place)

    def test_a_norm_without_one_place_of_its_own_is_refused(self):
        linears = {"fc1": nn.Linear(6, 6), "fc2": nn.Linear(6, 3)}
        for cause, norms in [
            ("'norm' no one place", {"norm": nn.LayerNorm(6)}),
            ("'bn1' no one place", {"bn1": nn.BatchNorm1d(7)}),
            ("'ln1' and 'bn1' fit the same", {"bn1": nn.BatchNorm1d(6), "ln1": nn.LayerNorm(6)}),
        ]:
            path = self.saved(named(**linears, **norms).state_dict())
            self.assert_file_refused(path, cause, "--activation", "relu", "--norm", "before")

    def test_without_the_tensorf_command_the_message_says_how_to_get_it(self):
        path = self.saved(self.network.state_dict())
        with mock.patch("shutil.which", return_value=None):
            self.assert_file_refused(path, "needs the tensorf command", "--activation", "relu")

    def test_no_entry_is_dropped(self):
        state = self.network.state_dict()
        for cause, contents in [
            ("'log_std', of shape", state | {"log_std": torch.ones(3)}),
            ("'1.weight', of shape", state | {"1.weight": torch.ones(8)}),
            ("'conv.weight', of shape", state | {"conv.weight": torch.ones(1, 1, 3, 3)}),
            ("'2.bias', of shape", state | {"2.bias": torch.ones(4)}),
            ('not form one chain.*"value"', state | {"value.weight": torch.ones(1, 8)}),
            ("torch.int8", state | {"2.weight": torch.ones(3, 8, dtype=torch.int8)}),
            ("'actor', 'critic'", {"actor": state, "critic": state}),
            ("'2.bias' is no tensor", state | {"2.bias": np.ones(3)}),
            ("holds a Tensor", torch.ones(3)),
        ]:
            self.assert_file_refused(self.saved(contents), cause, "--activation", "relu")

    def test_one_network_is_picked_out_of_several(self):
        actor = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 6))
        both = nn.ModuleDict({"actor": actor, "critic": self.network})
        nested = {name: part.state_dict() for name, part in both.items()}
        for contents in [
            both.state_dict(),  # whose shapes would let the critic follow the actor
            both.state_dict(prefix="module.") | {"module.actor.log_std": torch.ones(6)},
            nested | {"epoch": 3},
        ]:
            path = self.saved(contents)
            self.assert_file_refused(path, "--network", "--activation=relu")
            self.assertIn("critic", self.check(actor, path, "--activation=relu", "--network=actor"))
            self.check(self.network, path, "--activation=relu", "--network=critic")
        self.assert_file_refused(path, "under 'act'.*'actor', 'critic'", "--network=act", status=2)

    def test_several_names_give_a_trunk_and_its_head_in_order(self):
        trunk, head = nn.Linear(6, 8), nn.Linear(8, 8)
        path = self.saved(nn.ModuleDict({"b": head, "c": nn.Linear(8, 1), "a": trunk}).state_dict())
        options = "--activation=tanh", "--network"
        self.check(nn.Sequential(trunk, nn.Tanh(), head), path, *options, "a,b")
        self.assert_file_refused(path, "'b' gives 8 values, but 'a' takes 6", *options, "b,a")

    def test_a_pickle_runs_no_code(self):
        mark = self.folder / "mark"

        class MakesFolder:
            def __reduce__(self):
                return os.mkdir, (str(mark),)

        self.assert_file_refused(self.saved(MakesFolder()), "pickled .*mkdir", "--activation=relu")
        self.assertFalse(mark.exists())
        self.assert_file_refused(self.saved(self.network), "state_dict()", "--activation=relu")

    def test_a_file_that_is_cut_short_is_refused(self):
        path = self.saved(self.network.state_dict())
        path.write_bytes(path.read_bytes()[:-100])
        self.assert_file_refused(path, "model.pt: .*cut short", "--activation", "relu")
