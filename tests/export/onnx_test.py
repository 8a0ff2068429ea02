"""The command, on graphs as Keras's, JAX's and scikit-learn's exporters write them."""

import json
import math
from unittest import mock

from support import needs, np

needs("onnx")

import onnx  # noqa: E402
from graphs import GraphCase  # noqa: E402

erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)


class Graphs(GraphCase):
    def check_around(self, body, values, layers, **options):
        with self.subTest(body):
            self.check(self.around(body, **options), values @ self.w2 + self.b2, layers)

    def test_gemm_has_either_transb_alpha_and_beta(self):
        body = "y = Gemm<transB=1, alpha=0.5, beta=-2.0>(x, t, b1)"
        self.check(self.graph(body, t=self.w1.T), self.x @ self.w1 / 2 - 2 * self.b1, "linear")
        self.check(self.graph("y = Gemm(x, w1)"), self.x @ self.w1, "linear")

    def test_weights_may_be_computed(self):
        body = """i = Identity(t)  u = Transpose(i)  w = Cast<to=1>(u)  p = MatMul(x, w)
                  c = Constant<value = float {0.5}>()  y = Add(c, p)"""
        self.check(self.graph(body, t=self.w1.T.astype("f8")), self.x @ self.w1 + 0.5, "linear")

    def test_a_fixed_batch_runs_any_number_of_rows(self):
        for batch in 1, 5:
            body = "f = Reshape(x, shape)  y = Gemm(f, w1, b1)"
            path = self.graph(body, inputs=f"float[{batch},1,2,3] x", shape=[batch, 6])
            self.check(path, self.hidden, "linear")

    def test_the_weights_give_a_size_that_the_input_leaves_open(self):
        for shape in "N,M", "N,T,6":
            path = self.graph("y = MatMul(x, w1)", inputs=f"float[{shape}] x")
            self.check(path, self.x @ self.w1, "linear")

    def test_one_vector_may_be_multiplied_from_the_left(self):
        path = self.graph("y = MatMul(t, x)", inputs="float[6] x", t=self.w1.T)
        self.check(path, self.x @ self.w1, "linear")

    def test_the_flat_shape_may_be_computed(self):
        body = """s = Shape(x)  n = Gather(s, zero)  u = Unsqueeze<axes=[0]>(n)
                  shape = Concat<axis=0>(u, rest)  f = Reshape(x, shape)  y = Gemm(f, w1, b1)"""
        path = self.graph(body, 11, "float[N,2,3] x", zero=0, rest=[-1])
        self.check(path, self.hidden, "linear")

    def test_activations_are_recognised_in_their_parts(self):
        h = self.hidden
        silu = "s = Sigmoid(h)  a = Mul(s, h)"
        self.check_around(silu, h * sigmoid(h), "linear+silu linear")
        gelu = "m = Mul(half, h)  d = Mul(h, r)  e = Erf(d)  p = Add(one, e)  a = Mul(m, p)"
        numbers = {"half": 0.5, "r": 0.5**0.5, "one": 1.0, "zero": 0.0}
        self.check_around(gelu, h * (1 + erf(h / 2**0.5)) / 2, "linear+gelu linear", **numbers)
        elu = """g = Greater(h, zero)  n = Where(g, zero, h)  e = Exp(n)  m = Sub(e, one)
                 a = Where(g, h, m)"""
        self.check_around(elu, np.where(h > 0, h, np.expm1(h)), "linear+elu linear", **numbers)
        for relu in "a = Max(h, zero)", "a = Clip(h, zero)":
            self.check_around(relu, h.clip(0), "linear+relu linear", **numbers)
        self.check_around("a = LeakyRelu(h)", np.maximum(h, h / 100), "linear+leaky_relu linear")

    def test_softmax_is_recognised_in_its_parts(self):
        body = """m = ReduceMax<axes=[1]>(h)  d = Sub(h, m)  e = Exp(d)
                  s = ReduceSum<axes=[1]>(e)  a = Div(e, s)"""
        self.check_around(body, softmax(self.hidden), "linear softmax linear", opset=11)

    def test_batch_norm_folds_on_either_side_of_the_activation(self):
        g, b, m, v = abs(self.normal(4, 8)) + 0.1
        for opset in 9, 15:
            body = "n = BatchNormalization<epsilon=0.01>(h, g, b, m, v)  a = Relu(n)"
            values = ((self.hidden - m) / np.sqrt(v + 0.01) * g + b).clip(0)
            self.check_around(body, values, "linear+relu linear", opset=opset, g=g, b=b, m=m, v=v)
        body = "r = Relu(h)  s = Mul(r, g)  a = Add(s, b)"
        self.check_around(body, self.hidden.clip(0) * g + b, "linear+relu linear", g=g, b=b)

    def test_keras_layer_norm_is_recognised_in_each_of_its_forms(self):
        h, (g, b) = self.hidden, self.normal(2, 8)
        values = (h - h.mean(1, keepdims=True)) / np.sqrt(h.var(1, keepdims=True) + 1e-3) * g + b
        moments = """m = ReduceMean<axes=[1]>(h)  d = Sub(h, m)  q = Mul(d, d)
            v = ReduceMean<axes=[1]>(q)  p = Add(v, e)  s = Sqrt(p)  r = Reciprocal(s)
            i = Mul(r, g)  t = Mul(h, i)  u = Mul(m, i)  o = Sub(b, u)  a = Add(t, o)"""
        self.check_around(moments, values, "linear layer_norm linear", g=g, b=b, e=1e-3)
        fused = """r = Reshape(h, tall)  m = ReduceMean<axes=[0,2,3]>(r)  d = Sub(r, m)
            q = ReduceSumSquare<axes=[0,2,3], keepdims=0>(d)  v = Div(q, n)  f = Reshape(m, flat)
            z = BatchNormalization<epsilon=0.001>(r, one, zero, f, v)  k = Reshape(z, wide)
            t = Mul(k, g)  a = Add(t, b)"""
        shapes = {"tall": [1, -1, 8, 1], "flat": [-1], "wide": [-1, 8], "n": 8.0}
        shapes |= {"one": np.ones(1, "f4"), "zero": np.zeros(1, "f4")}
        self.check_around(fused, values, "linear layer_norm linear", g=g, b=b, **shapes)
        instance = """r = Reshape(h, tall)  z = InstanceNormalization<epsilon=0.001>(r, one, zero)
            k = Reshape(z, wide)  t = Mul(k, g)  a = Add(t, b)"""
        self.check_around(instance, values, "linear layer_norm linear", g=g, b=b, **shapes)

    def test_some_outputs_may_be_kept(self):
        h = self.hidden
        for body, expected in [
            ("l, r = Split<axis=-1>(h)  y = Tanh(r)", h[:, 4:]),
            ("t = Tanh(h)  y = Slice(t, two, five, one)", h[:, 2:5]),
            ("t = Tanh(h)  y = Gather<axis=1>(t, some)", h[:, [7, 0, 0]]),
            ("s = Gather<axis=1>(h, two)  t = Squeeze(s, one)  y = Tanh(t)", h[:, 2]),
        ]:
            numbers = {"one": [1], "two": [2], "five": [5], "some": [-1, 0, 0]}
            path = self.graph(f"h = Gemm(x, w1, b1) {body}", **numbers)
            self.check(path, np.tanh(expected), "linear+tanh")

    def classifier(self, tail, outputs, **constants):
        head = """c = Cast<to=1>(x)
            s = ai.onnx.ml.Scaler<offset=[1.0], scale=[0.5]>(c)  h = Gemm(s, w1, b1)"""
        choice = """m = ArgMax<axis=1>(p)  k = ai.onnx.ml.ArrayFeatureExtractor(classes, m)
            label = Reshape(k, flat)"""
        return self.graph(f"{head} {tail} {choice}", 12, outputs=outputs, flat=[-1], **constants)

    def test_a_binary_classifier_gives_both_probabilities_and_keeps_its_labels(self):
        tail = """z = MatMul(h, w)  yes = Sigmoid(z)  no = Sub(one, yes)
            p = Concat<axis=1>(no, yes)
            map = ai.onnx.ml.ZipMap<classlabels_strings=["ham", "späm"]>(p)"""
        outputs = "string[N] label, seq(map(string, float)) map"
        classes = np.array(["ham", "späm"], object)
        path = self.classifier(tail, outputs, w=self.w2[:, :1], one=1.0, classes=classes)
        p = sigmoid(((self.x - 1) / 2 @ self.w1 + self.b1) @ self.w2[:, :1])
        self.check(path, np.hstack([1 - p, p]), "linear linear+sigmoid")
        self.assertEqual(json.loads(self.metadata("labels")), ["ham", "späm"])

    def test_a_classifier_without_zipmap_keeps_its_labels(self):
        outputs = "int64[N] label, float[N,8] p, int64[8] all"
        tail = "p = Softmax(h)  all = Identity(classes)"
        path = self.classifier(tail, outputs, classes=np.arange(8) * 10)
        self.check(path, softmax((self.x - 1) / 2 @ self.w1 + self.b1), "linear softmax")
        self.assertEqual(json.loads(self.metadata("labels")), list(range(0, 80, 10)))

    def test_inputs_that_are_scaled_apart_stand_side_by_side(self):
        body = "s = Div(v, two)  c = Concat<axis=1>(s, u)  y = Gemm(c, w1, b1)"
        path = self.graph(body, inputs="float[N,2] u, float[N,4] v", two=2.0)
        self.check(
            path, np.hstack([self.x[:, 2:] / 2, self.x[:, :2]]) @ self.w1 + self.b1, "linear"
        )

    def test_inputs_may_be_integers(self):
        body = "s = ai.onnx.ml.Scaler<offset=[0.0], scale=[0.3]>(x)  y = MatMul(s, w1)"
        self.check(self.graph(body, inputs="int64[N,6] x"), 0.3 * self.x @ self.w1, "linear")

    def test_half_precision_is_widened(self):
        w = self.w1.astype("f2")
        path = self.graph("y = MatMul(x, w)", 13, "float16[N,6] x", "float16[N,8] y", w=w)
        self.check(path, self.x @ w.astype("f4"), "linear")

    def test_weights_may_be_in_another_file(self):
        path = self.graph("y = Gemm(x, w1, b1)")
        onnx.save(onnx.load(path), path, save_as_external_data=True, location="w", size_threshold=0)
        self.check(path, self.hidden, "linear")
        (self.folder / "w").unlink()
        self.assert_file_refused(path, "weights are in another file")

    def test_anything_else_is_refused_by_name(self):
        for cause, body in [
            ("Softplus 'a' is not a layer", "a = Softplus(h)"),
            ("PRelu 'a'", "a = PRelu(h, b1)"),
            ("Cast 'i'", "i = Cast<to=7>(h)  a = Cast<to=1>(i)"),
            ("com.example.Relu 'a'", "a = com.example.Relu(h)"),
            ("Add 'a' joins two paths", "g = MatMul(h, square)  r = Relu(g)  a = Add(h, r)"),
            ("Tanh 't' and Mul 'a'", "t = Tanh(h)  a = Mul(h, t)"),
            ("Softmax 'a' works along axes", "a = Softmax<axis=0>(h)"),
            ("RandomNormalLike 'n'", "n = RandomNormalLike(b1)  a = Add(h, n)"),
            ("Relu 'a' reads 'nothing'", "a = Relu(nothing)"),
            ("Gemm 'y' cannot multiply", "a = Relu(x)"),
        ]:
            with self.subTest(cause):
                path = self.around(body, square=self.normal(8, 8))
                self.assert_file_refused(path, cause)

    def test_clip_gives_the_same_values_whatever_its_bounds(self):
        largest = float(np.finfo(np.float32).max)
        self.x *= np.logspace(-2, 2, 20, dtype="f4")[:, None]
        h = self.x @ self.w1 + self.b1
        for low, high in [
            (0.0, 6.0),
            (-1.0, 1.0),
            (0.5, 2.0),
            (-largest, 0.25),
            (-0.25, np.inf),
            (-100.0, 50.0),
            (-1e9, 1.0),
            (40.0, 1e20),
        ]:
            with self.subTest((low, high)):
                self.export_file(self.around("a = Clip(h, low, high)", low=low, high=high))
                self.assert_gives(self.x, h.clip(low, high) @ self.w2 + self.b2)
        self.export_file(self.around("a = Clip<min=-1.0, max=2.0>(h)", opset=10))
        self.assert_gives(self.x, h.clip(-1, 2) @ self.w2 + self.b2)

    def test_clip_may_come_first_or_last_and_far_bounds_cost_no_digits(self):
        self.x /= 1000
        body = "c = Clip(x, low, high)  y = MatMul(c, w1)"
        self.export_file(self.graph(body, low=-1e6, high=1e6))
        self.assert_gives(self.x, self.x @ self.w1)
        self.export_file(self.graph("h = Gemm(x, w1, b1)  y = Clip(h, l, u)", l=-0.5, u=0.5))
        self.assert_gives(self.x, (self.x @ self.w1 + self.b1).clip(-0.5, 0.5))
        with mock.patch("exporter.builder.MAX_WEIGHTS", 100):
            self.assert_file_refused(self.graph(body, low=-1e6, high=1e6), "Clip 'c' has bounds")

    def test_one_of_several_outputs_is_chosen_whatever_the_others_need(self):
        body = "h = Gemm(x, w1, b1)  y = Gemm(h, w2, b2)  n = RandomNormalLike(y)"
        path = self.graph(body, outputs="float[N,4] n, float[N,4] y, float[N,8] h")
        self.assert_file_refused(path, "--onnx-output chooses among the outputs 'n', 'y', 'h'")
        self.assert_file_refused(path, "no output 'z'", "--onnx-output", "z", status=2)
        for name, expected in ("h", self.hidden), ("y", self.hidden @ self.w2 + self.b2):
            self.export_file(path, "--onnx-output", name)
            self.assert_gives(self.x, expected)

    def test_no_output_is_dropped(self):
        body = "h = Gemm(x, w1, b1)  y = Gemm(h, w2, b2)  k = ArgMax<axis=1>(h)"
        path = self.graph(body, outputs="float[N,4] y, float[N,8] h")
        self.assert_file_refused(path, "outputs 'y', 'h'")
        self.assert_file_refused(self.graph(body, outputs="float[N,4] y, int64[N,1] k"), "ArgMax")
