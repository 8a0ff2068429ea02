"""The recipes of docs/recipes.md that need Python, followed by the page's own text."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from support import ROOT, TENSORF, Case, needs, np

needs("torch")


def blocks(heading, language):
    section = (ROOT / "docs/recipes.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"^```{language}\n(.*?)^```", section, re.MULTILINE | re.DOTALL)


class Recipes(Case):
    def shell(self, commands, given="", succeeds=True):
        """What the commands print, in the test's folder and with this Python as python3."""
        start = f'python3() {{ {shlex.quote(sys.executable)} "$@"; }}\n'
        run = subprocess.run(
            ["sh", "-ec", start + commands],
            cwd=self.folder,
            env=os.environ | {"LC_ALL": "C"},
            input=given,
            capture_output=True,
            text=True,
        )
        self.assertEqual(run.returncode == 0, succeeds, run.stderr)
        return run.stdout if succeeds else run.stderr

    def add_activation(self):
        """Patches a copy of the engine's sources."""
        if shutil.which("patch") is None:
            self.skipTest("needs patch")
        if "Mish" in (ROOT / "ops.h").read_text():
            self.skipTest("this tree has the recipe's activation already")
        for name in "fast", "io", "library", "models":
            shutil.copytree(ROOT / name, self.folder / name)
        for file in *ROOT.glob("*.h"), ROOT / "LICENSE":
            shutil.copy(file, self.folder)
        self.shell("patch -p1 --fuzz=0", given=blocks("A new activation", "diff")[0])

    def test_a_new_activation_is_exported_and_runs_fused_and_layer_by_layer(self):
        self.add_activation()
        self.shell(blocks("A new activation", "sh")[0])
        self.out = self.folder / "mish.safetensors"
        self.assertEqual(self.layers(), "linear+mish linear")

        np.save(self.folder / "x.npy", self.tensor("check.inputs"))
        program = shlex.quote(str(ROOT / "tests/programs/both_kernels.cpp"))
        printed = self.shell(f"""library/single.sh >tensorf.h
            c++ -std=c++20 -Wall -Wextra -Werror -I. {program} -o program
            ./program mish.safetensors x.npy""")
        of_pytorch = self.tensor("check.outputs").ravel()
        np.testing.assert_allclose(np.float32(printed.split()), np.tile(of_pytorch, 2), atol=2e-5)

        unchanged = self.shell(f"{shlex.quote(str(TENSORF))} info mish.safetensors", succeeds=False)
        self.assertIn('unknown activation "mish"', unchanged)

    def test_an_activation_without_its_formula_or_its_name_does_not_compile(self):
        self.add_activation()
        self.shell("sed -i '/case Activation::Mish/d' ops.h io/model.cpp")
        source = '#include "io/model.cpp"\nfloat y = tensorf::detail::activate({}, 1.0f);\n'
        errors = self.shell("c++ -std=c++20 -I. -fsyntax-only -x c++ -", source, succeeds=False)
        for file in "ops.h", "model.cpp":
            self.assertRegex(errors, rf"{file}:.* error: enumeration value 'Mish' not handled")

    def test_fashion_mnist_has_the_same_accuracy_in_tensorf_as_in_pytorch(self):
        (commands,) = blocks("A model of your own", "sh")
        if not Path(re.match("data=(.*)", commands)[1]).is_dir():
            self.skipTest("needs the Debian package dataset-fashion-mnist")
        (self.folder / "examples").symlink_to(ROOT / "examples")
        (self.folder / "build").symlink_to(TENSORF.parent)
        printed = self.shell(commands)

        in_pytorch, in_tensorf = map(int, re.findall(r"accuracy .* \((\d+) of 10000\)", printed))
        self.assertGreater(in_pytorch, 8300)
        self.assertLessEqual(abs(in_tensorf - in_pytorch), 1)  # rounding may turn a near tie
        self.assertRegex(printed, r'labels +"T-shirt", "trousers"')
        self.assertIn("input = pixel * 0.00784314", printed)
