"""The command, on archives that are laid out as Stable-Baselines3 saves them."""

import io
import json
import zipfile

from support import Case, needs, np

needs("torch")

import torch  # noqa: E402
from torch import nn  # noqa: E402

LOW, HIGH = np.array([-0.2, 0.0]), np.array([0.1, 40.0])


def space(kind, **fields):
    return {":type:": f"<class 'gymnasium.spaces.{kind.lower()}.{kind}'>", **fields}


def body(activation):
    return nn.Sequential(nn.Linear(6, 6), activation(), nn.Linear(6, 6), activation())


class StableBaselines(Case):
    def setUp(self):
        super().setUp()
        torch.manual_seed(0)
        self.x = torch.tensor(3 * self.normal(20, 6))
        self.head = nn.Linear(6, 2)

    def saved(self, home, modules, **settings):
        state = {}
        for name, module in modules.items():
            state |= module.state_dict(prefix=f"{name}.")
        usual = {
            "policy_class": {"__module__": f"stable_baselines3.{home}.policies"},
            "policy_kwargs": {},
            "observation_space": space("Box", dtype="float32", _shape=[6]),
            "action_space": space("Box", low=str(LOW), high=str(HIGH)),
        }
        weights = io.BytesIO()
        torch.save(state | {"log_std": torch.zeros(2)}, weights)
        with zipfile.ZipFile(self.folder / "agent.zip", "w") as archive:
            archive.writestr("data", json.dumps(usual | settings))
            archive.writestr("policy.pth", weights.getvalue())
        return self.folder / "agent.zip"

    def outputs(self, *modules):
        return nn.Sequential(*modules)(self.x).detach().numpy()

    def test_ppo_gives_its_clipped_actions_or_its_value(self):
        actor, critic, value = body(nn.Tanh), body(nn.Tanh), nn.Linear(6, 1)
        modules = {"mlp_extractor.policy_net": actor, "mlp_extractor.value_net": critic}
        path = self.saved("common", modules | {"action_net": self.head, "value_net": value})
        self.export_file(path)
        self.assert_gives(self.x, self.outputs(actor, self.head).clip(LOW, HIGH))
        for names in "critic", "mlp_extractor.value_net,value_net":
            self.export_file(path, "--network", names, "--activation", "tanh")
            self.assert_gives(self.x, self.outputs(critic, value))
        self.assert_file_refused(path, "activation is tanh", "--activation", "relu", status=2)

    def test_sac_and_td3_squash_their_actions_into_the_space(self):
        actor = body(nn.ReLU)
        expected = LOW + (np.tanh(self.outputs(actor, self.head)) + 1) / 2 * (HIGH - LOW)
        for home, modules in [
            ("sac", {"actor.latent_pi": actor, "actor.mu": self.head}),
            ("td3", {"actor.mu": nn.Sequential(*actor, self.head)}),
        ]:
            self.export_file(self.saved(home, modules | {"critic.qf0": body(nn.ReLU)}))
            self.assert_gives(self.x, expected)

    def test_dqn_gives_its_scores_with_the_activation_that_the_file_names(self):
        network = nn.Sequential(*body(nn.LeakyReLU), self.head)
        modules = {"q_net.q_net": network, "q_net_target.q_net": body(nn.LeakyReLU)}
        options = {"activation_fn": str(nn.LeakyReLU)}
        path = self.saved("dqn", modules, policy_kwargs=options, action_space=space("Discrete"))
        self.export_file(path)
        self.assert_gives(self.x, self.outputs(network))

    def test_what_the_settings_do_not_describe_is_refused(self):
        for cause, settings in [
            ("from '__main__'", {"policy_class": {"__module__": "__main__"}}),
            ("activation is .*Mish", {"policy_kwargs": {"activation_fn": str(nn.Mish)}}),
            ("extractor", {"policy_kwargs": {"features_extractor_class": "<class 'a.Mine'>"}}),
            ("pictures", {"observation_space": space("Box", dtype="uint8", _shape=[1, 2, 3])}),
            ("incomplete", {"action_space": {}}),
        ]:
            path = self.saved("common", {"action_net": self.head}, **settings)
            self.assert_file_refused(path, f"{cause}.*--network and --activation")
