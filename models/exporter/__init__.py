"""The inside of export.py. Nothing here is public but ExportError.

    checkpoint.py ─> from_sb3.py ─┐
     └─> from_state_dict.py ─> from_torch.py ─┐
                                              ├─> graph.py ─> chain.py ─> builder.py ─> check.py
    onnx_file.py ────────────> from_onnx.py ──┘

The readers record what a framework does to its input as a graph. chain.py cuts the graph into a
row of steps, builder.py folds the steps into layers, and check.py compares the layers with the
framework before output.py writes them.
"""


class ExportError(ValueError):
    """The model cannot be exported. The message says why."""


class WrongCall(ExportError):
    """The options do not suit the model."""


def first_line(error: BaseException) -> str:
    """Other libraries' messages can run to pages."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
